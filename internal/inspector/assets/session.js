import { get, pause, refusedWith, request, stirrings } from "./api.js";
import { sessionCost } from "./cost.js";
import { button, empty, fill, h, place, problem, save } from "./dom.js";
import { count, short } from "./format.js";
import { gateway } from "./pulse.js";
import { Reader } from "./reader.js";
import { link, route, toSession } from "./route.js";
import { keyLabel, stateTag } from "./sessions.js";
import { Slot } from "./slot.js";
import { Timeline } from "./timeline.js";
import { transcriptView } from "./transcript.js";
import { WhatIf } from "./whatif.js";
const retryMs = 2000;
const calmMs = 150;
const views = [
    { name: "", label: "Timeline", make: (reader) => new Timeline(reader) },
    { name: "transcript", label: "Transcript", make: (reader) => ({ element: transcriptView(reader) }) },
    { name: "what-if", label: "What if", make: (reader, signal) => new WhatIf(reader, signal) },
];
export class SessionView {
    key;
    signal;
    element = h("div", "session");
    title = h("h1", "line");
    facts = h("div", "facts");
    tabs = h("nav", { class: "tabs", "aria-label": "Views of the session" });
    live = h("span", { class: "live", role: "status" });
    trouble = h("div", "trouble");
    failedExport = h("div", "trouble");
    content = h("div", "view", h("p", "loading", "Loading…"));
    view = new Slot();
    reader;
    frame = 0;
    sessionId = "";
    isRead = false;
    isTailed = false;
    constructor(key, signal) {
        this.key = key;
        this.signal = signal;
        this.reader = new Reader(key, signal);
        this.name(key);
        const exporting = button("", "Export", () => void this.export());
        const head = h("header", "", this.title, this.live, exporting, this.facts, this.tabs);
        fill(this.element, head, this.trouble, this.failedExport, this.content);
        addEventListener("pulse", () => this.showLive(), { signal });
        signal.addEventListener("abort", () => this.view.clear());
        void this.follow();
    }
    draw() {
        const now = route();
        const chosen = views.find(({ name }) => name === now.view) ?? views[0];
        if (!chosen || !this.isRead || this.signal.aborted)
            return;
        const tab = ({ name, label }) => h("a", { href: link({ view: name }), "data-focus": label, "aria-current": name === chosen.name && "page" }, label);
        fill(this.tabs, ...views.map(tab));
        const view = this.view.get([chosen.name], (signal) => chosen.make(this.reader, signal));
        place(this.content, view.element);
        view.draw?.(now);
    }
    async follow() {
        while (!this.signal.aborted) {
            try {
                await this.catchUp();
                for await (const _ of stirrings(this.reader.path, this.frame, this.signal)) {
                    this.showLive(true);
                    const start = performance.now();
                    await this.catchUp();
                    await this.reader.settled();
                    await pause(calmMs + Math.min(retryMs, performance.now() - start));
                }
            }
            catch (error) {
                if (!this.signal.aborted)
                    this.report(error);
            }
            this.showLive(false);
            await pause(retryMs);
        }
    }
    showLive(isTailed = this.isTailed) {
        this.isTailed = isTailed;
        const isLive = isTailed && gateway.state === "ready";
        fill(this.live, isLive ? "Live" : "Not live").classList.toggle("on", isLive);
    }
    async catchUp() {
        const [{ path }, { signal }] = [this.reader, this];
        const session = await get(path, { signal }).catch((error) => (refusedWith(500, error) ? undefined : Promise.reject(error)));
        if (session && this.sessionId && session.sessionId !== this.sessionId)
            this.forget();
        if (session)
            this.describe(session);
        const from = this.frame;
        try {
            for (let more = true; more;) {
                const page = await get(`${path}/timeline?limit=5000&cursor=${this.frame}`, { signal });
                for (const mark of page.data)
                    this.reader.story.add(mark);
                [this.frame, more] = [page.frame, page.next !== ""];
            }
        }
        finally {
            this.isRead ||= this.frame !== from;
            if (this.frame !== from)
                this.draw();
        }
        fill(this.trouble);
    }
    forget() {
        this.reader = new Reader(this.key, this.signal);
        [this.frame, this.sessionId, this.isRead] = [0, "", false];
        this.view.clear();
        this.name(this.key);
        fill(this.facts);
        fill(this.tabs);
    }
    report(error) {
        if (refusedWith(404, error)) {
            this.forget();
            fill(this.trouble);
            fill(this.content, empty("No such session", "It was deleted, or has not begun. If it begins, it will appear here."));
        }
        else {
            fill(this.trouble, gateway.state === "ready" && problem(error));
            if (!this.isRead)
                fill(this.content);
        }
    }
    name(title) {
        if (this.signal.aborted)
            return;
        if (this.title.textContent !== title)
            fill(this.title, title).title = title;
        document.title = `${title} · Turnpipe`;
    }
    describe(session) {
        const { turns, messages, compactions, sideCalls, parentKey, billedTokens: billed } = session;
        const facts = [
            session.client,
            turns > 0 && count(turns, "turn"),
            messages > 0 && count(messages, "message"),
            compactions > 0 && count(compactions, "compaction"),
            sideCalls > 0 && count(sideCalls, "side call"),
            session.ownEngine && `its own engine, ${session.engine}`,
        ];
        const spending = [
            billed.input + billed.output > 0 && `${short(billed.input)} tokens in, ${short(billed.output)} out`,
            ...sessionCost(session.usage),
        ];
        const parent = parentKey !== undefined && h("a", { href: toSession(parentKey), title: parentKey, "data-focus": "parent" }, "↑ Parent");
        const fresh = h("div", "", stateTag(session), parent, session.title && keyLabel(this.key), ...[facts, spending].map((group) => group.some(Boolean) && h("span", "", group.filter(Boolean).join(" · "))));
        if (fresh.textContent !== this.facts.textContent)
            fill(this.facts, ...fresh.children);
        this.name(session.title ?? this.key);
        this.sessionId = session.sessionId;
    }
    async export() {
        try {
            save(`${this.key}.jsonl`, await (await request(`${this.reader.path}/export`, { signal: this.signal })).blob());
            fill(this.failedExport);
        }
        catch (error) {
            fill(this.failedExport, problem(error));
        }
    }
}
