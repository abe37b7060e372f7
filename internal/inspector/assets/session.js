import { get, pause, refusedWith, request, stirrings } from "./api.js";
import { Chart } from "./chart.js";
import { Detail } from "./detail.js";
import { button, empty, fill, h, problem, save, tag } from "./dom.js";
import { count, duration, number, short, total } from "./format.js";
import { List } from "./list.js";
import { Reader } from "./reader.js";
import { go, route, toRow, toSession } from "./route.js";
import { stateTag } from "./sessions.js";
const retryMs = 2000;
const calmMs = 150;
export class SessionView {
    key;
    signal;
    element = h("div", "session");
    facts = h("span", "facts");
    live = h("span", { class: "live", role: "status" });
    trouble = h("div", "trouble");
    failedExport = h("div", "trouble");
    latest = h("a", "", "Follow the latest");
    content = h("div", "panes", h("p", "loading", "Loading…"));
    chart = new Chart();
    timeline = new List("Timeline", (row) => this.line(row), (row) => go(toRow(row.id)));
    reader;
    detail;
    frame = 0;
    sessionId = "";
    constructor(key, signal) {
        this.key = key;
        this.signal = signal;
        this.reader = new Reader(key, signal);
        this.detail = new Detail(this.reader);
        this.chart.element.hidden = true;
        const exporting = button("", "Export", () => void this.export());
        const head = h("header", "", h("h1", "line", key), this.facts, this.live, exporting);
        fill(this.element, head, this.trouble, this.failedExport, this.chart.element, this.content);
        void this.follow();
    }
    draw() {
        const { story } = this.reader;
        const wanted = route();
        const row = story.rows.find((r) => r.id === wanted.row) ?? story.rows.findLast((r) => r.kind === "turn") ?? story.rows.at(-1);
        if (!row)
            return;
        const call = row.calls.find((c) => c.id === wanted.call) ?? row.calls.findLast((c) => !c.plan.purpose) ?? row.calls.at(-1);
        if (!this.content.contains(this.detail.element)) {
            const timeline = h("section", "timeline", h("header", "", h("h2", "", "Timeline"), this.latest), this.timeline.element);
            fill(this.content, timeline, this.detail.element);
        }
        this.latest.href = toRow("");
        this.latest.hidden = wanted.row === "";
        this.chart.show(story, row, call);
        this.timeline.show(story.rows, story.rows.indexOf(row));
        this.detail.show(row, call, wanted);
    }
    async follow() {
        while (!this.signal.aborted) {
            try {
                await this.catchUp();
                for await (const _ of stirrings(this.reader.path, this.frame, this.signal)) {
                    fill(this.live, "Live").classList.add("on");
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
            fill(this.live, "Not live").classList.remove("on");
            await pause(retryMs);
        }
    }
    async catchUp() {
        const { path } = this.reader;
        const session = await get(path, this.signal).catch((error) => (refusedWith(500, error) ? undefined : Promise.reject(error)));
        if (session && this.sessionId && session.sessionId !== this.sessionId)
            this.forget();
        if (session)
            this.describe(session);
        const from = this.frame;
        try {
            for (let more = true; more;) {
                const page = await get(`${path}/timeline?limit=5000&cursor=${this.frame}`, this.signal);
                for (const mark of page.data)
                    this.reader.story.add(mark);
                [this.frame, more] = [page.frame, page.next !== ""];
            }
        }
        finally {
            if (this.frame !== from && !this.signal.aborted)
                this.draw();
        }
        fill(this.trouble);
        if (this.reader.story.rows.length === 0)
            fill(this.content, empty("No turns yet", "They will appear here as they happen."));
    }
    forget() {
        this.reader = new Reader(this.key, this.signal);
        this.detail = new Detail(this.reader);
        [this.frame, this.sessionId, this.chart.element.hidden] = [0, "", true];
        fill(this.facts);
    }
    report(error) {
        if (refusedWith(404, error)) {
            this.forget();
            fill(this.trouble);
            fill(this.content, empty("No such session", "It was deleted, or has not begun. If it begins, it will appear here."));
        }
        else {
            fill(this.trouble, problem(error));
            if (this.reader.story.rows.length === 0)
                fill(this.content);
        }
    }
    describe(session) {
        const { input, output } = session.billedTokens;
        const facts = [count(session.turns, "turn"), count(session.messages, "message"), count(session.compactions, "compaction")];
        if (input + output > 0)
            facts.push(`${short(input)} tokens in, ${short(output)} out`);
        if (session.ownEngine)
            facts.push(`its own engine, ${session.engine}`);
        const parent = session.parentKey !== undefined && h("a", { href: toSession(session.parentKey) }, `from ${session.parentKey}`);
        fill(this.facts, stateTag(session), h("span", "", facts.join(" · ")), parent);
        this.sessionId = session.sessionId;
    }
    async export() {
        try {
            save(`${this.key}.jsonl`, await (await request(`${this.reader.path}/export`, this.signal)).blob());
            fill(this.failedExport);
        }
        catch (error) {
            fill(this.failedExport, problem(error));
        }
    }
    line(row) {
        const plan = row.calls.findLast((call) => !call.plan.purpose)?.plan;
        const { compaction } = row;
        const size = compaction ? `${short(compaction.tokensBefore)} → ${short(compaction.tokensAfter)}` : plan && short(total(plan.tokens));
        const labels = new Map(row.notices.map((notice) => [notice.label, notice.tone]));
        if (row.steps.some((step) => step.name.startsWith("lease")))
            labels.set("lease", "");
        if (this.reader.story.isOpen(row))
            labels.set("open", "good");
        const spent = row.steps.reduce((sum, step) => sum + (step.name.startsWith("lease") ? 0 : (step.ms ?? 0)), 0);
        return h("div", `row ${row.kind}`, h("span", "ordinal figure", row.kind === "turn" ? number(row.ordinal ?? 0) : row.kind === "compaction" ? "◆" : "•"), h("span", "line", row.title || "No user message"), h("span", "figure", size), h("span", "line faint", ...[...labels].map(([label, tone]) => tag(label, tone)), row.subtitle), h("span", "figure faint", row.steps.length > 0 && duration(spent)));
    }
}
