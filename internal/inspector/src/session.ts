import { get, pause, refusedWith, request, stirrings } from "./api.js";
import { sessionCost } from "./cost.js";
import { button, empty, fill, h, place, problem, save } from "./dom.js";
import { count, short } from "./format.js";
import { gateway } from "./pulse.js";
import { Reader } from "./reader.js";
import { link, type Route, route, toSession } from "./route.js";
import { keyLabel, stateTag } from "./sessions.js";
import { Slot } from "./slot.js";
import { Timeline } from "./timeline.js";
import { transcriptView } from "./transcript.js";
import type { Mark, Page, Session } from "./types.js";
import { WhatIf } from "./whatif.js";

const retryMs = 2000;
/** Before a busy session is read again, the gateway rests for this and for as long as the last reading took. */
const calmMs = 150;

/** A view of a whole session. It is drawn again when the address or the session changes. */
interface View {
  element: HTMLElement;
  draw?: (route: Route) => void;
}

/** Each has a tab, and its name is the address's `view`. The signal ends its work when it is left. */
const views: { name: string; label: string; make: (reader: Reader, signal: AbortSignal) => View }[] = [
  { name: "", label: "Timeline", make: (reader) => new Timeline(reader) },
  { name: "transcript", label: "Transcript", make: (reader) => ({ element: transcriptView(reader) }) },
  { name: "what-if", label: "What if", make: (reader, signal) => new WhatIf(reader, signal) },
];

/** One session, kept up to date until the signal. */
export class SessionView {
  readonly element = h("div", "session");
  private readonly title = h("h1", "line");
  private readonly facts = h("div", "facts");
  private readonly tabs = h("nav", { class: "tabs", "aria-label": "Views of the session" });
  private readonly live = h("span", { class: "live", role: "status" });
  private readonly trouble = h("div", "trouble");
  private readonly failedExport = h("div", "trouble");
  private readonly content = h("div", "view", h("p", "loading", "Loading…"));
  private readonly view = new Slot<View>();
  private reader: Reader;
  private frame = 0;
  private sessionId = "";
  /** Until the timeline has been read to its end, a row that the address names may be yet to come. */
  private isRead = false;
  private isTailed = false;

  constructor(
    private readonly key: string,
    private readonly signal: AbortSignal,
  ) {
    this.reader = new Reader(key, signal);
    this.name(key);
    const exporting = button("", "Export", () => void this.export());
    const head = h("header", "", this.title, this.live, exporting, this.facts, this.tabs);
    fill(this.element, head, this.trouble, this.failedExport, this.content);
    addEventListener("pulse", () => this.showLive(), { signal });
    signal.addEventListener("abort", () => this.view.clear());
    void this.follow();
  }

  draw(): void {
    const now = route();
    const chosen = views.find(({ name }) => name === now.view) ?? views[0];
    if (!chosen || !this.isRead || this.signal.aborted) return;
    const tab = ({ name, label }: typeof chosen) =>
      h("a", { href: link({ view: name }), "data-focus": label, "aria-current": name === chosen.name && "page" }, label);
    fill(this.tabs, ...views.map(tab));
    const view = this.view.get([chosen.name], (signal) => chosen.make(this.reader, signal));
    place(this.content, view.element);
    view.draw?.(now);
  }

  private async follow(): Promise<void> {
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
      } catch (error) {
        if (!this.signal.aborted) this.report(error);
      }
      this.showLive(false);
      await pause(retryMs);
    }
  }

  /** An open tail proves nothing by itself, since a gateway that hangs keeps it open. */
  private showLive(isTailed = this.isTailed): void {
    this.isTailed = isTailed;
    const isLive = isTailed && gateway.state === "ready";
    fill(this.live, isLive ? "Live" : "Not live").classList.toggle("on", isLive);
  }

  /** A damaged session has no description, but its timeline can be read up to the damage. */
  private async catchUp(): Promise<void> {
    const [{ path }, { signal }] = [this.reader, this];
    const session = await get<Session>(path, { signal }).catch((error) => (refusedWith(500, error) ? undefined : Promise.reject(error)));
    if (session && this.sessionId && session.sessionId !== this.sessionId) this.forget();
    if (session) this.describe(session);
    const from = this.frame;
    try {
      for (let more = true; more; ) {
        const page = await get<Page<Mark> & { frame: number }>(`${path}/timeline?limit=5000&cursor=${this.frame}`, { signal });
        for (const mark of page.data) this.reader.story.add(mark);
        [this.frame, more] = [page.frame, page.next !== ""];
      }
    } finally {
      this.isRead ||= this.frame !== from;
      if (this.frame !== from) this.draw();
    }
    fill(this.trouble);
  }

  /** Drops all that was read of a session that has been deleted, whose key may be used again. */
  private forget(): void {
    this.reader = new Reader(this.key, this.signal);
    [this.frame, this.sessionId, this.isRead] = [0, "", false];
    this.view.clear();
    this.name(this.key);
    fill(this.facts);
    fill(this.tabs);
  }

  private report(error: unknown): void {
    if (refusedWith(404, error)) {
      this.forget();
      fill(this.trouble);
      fill(this.content, empty("No such session", "It was deleted, or has not begun. If it begins, it will appear here."));
    } else {
      fill(this.trouble, gateway.state === "ready" && problem(error)); // or the banner says it
      if (!this.isRead) fill(this.content);
    }
  }

  private name(title: string): void {
    if (this.signal.aborted) return;
    if (this.title.textContent !== title) fill(this.title, title).title = title;
    document.title = `${title} · Turnpipe`;
  }

  private describe(session: Session): void {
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
    const fresh = h(
      "div",
      "",
      stateTag(session),
      parent,
      session.title && keyLabel(this.key),
      ...[facts, spending].map((group) => group.some(Boolean) && h("span", "", group.filter(Boolean).join(" · "))),
    );
    if (fresh.textContent !== this.facts.textContent) fill(this.facts, ...fresh.children);
    this.name(session.title ?? this.key);
    this.sessionId = session.sessionId;
  }

  /** A plain link could not carry the token. */
  private async export(): Promise<void> {
    try {
      save(`${this.key}.jsonl`, await (await request(`${this.reader.path}/export`, { signal: this.signal })).blob());
      fill(this.failedExport);
    } catch (error) {
      fill(this.failedExport, problem(error));
    }
  }
}
