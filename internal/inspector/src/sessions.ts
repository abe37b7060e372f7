import { get, poll, query } from "./api.js";
import { type Child, fill, form, h, problem, tag } from "./dom.js";
import { ago, count, number } from "./format.js";
import { List } from "./list.js";
import { go, route, toSession } from "./route.js";
import type { Page, Session } from "./types.js";

const mostSessions = 20_000;

const tones = { running: "good", waiting: "warn", damaged: "bad", needsUpgrade: "warn" };

export const stateTag = ({ state }: Session): Child => state !== "idle" && tag(state, tones[state]);

/** The tenant's sessions, the latest to change first. */
export class Sidebar {
  private readonly filter = h("input", { type: "search", placeholder: "Filter, or open a key", "aria-label": "Filter sessions" });
  private readonly list = new List<Session>("Sessions", line, (session) => go(toSession(session.key)));
  private readonly status = h("footer", "faint");
  readonly element = h(
    "aside",
    "sidebar",
    form("", () => this.open(), this.filter),
    this.list.element,
    this.status,
  );
  /** Undefined until they have been read. */
  sessions: Session[] | undefined;

  constructor(signal: AbortSignal, changed: () => void) {
    this.filter.addEventListener("input", () => this.draw());
    void poll(signal, async () => {
      try {
        await this.read(signal);
        changed();
      } catch (error) {
        fill(this.status, problem(error));
      }
    });
  }

  draw(): void {
    const shown = this.matching();
    const { session } = route();
    this.list.show(
      shown,
      shown.findIndex((s) => s.key === session),
    );
  }

  private matching(): Session[] {
    const wanted = this.filter.value.toLowerCase();
    return (this.sessions ?? []).filter((session) => session.key.toLowerCase().includes(wanted));
  }

  private open(): void {
    const [only, other] = this.matching();
    go(toSession(only && !other ? only.key : this.filter.value));
  }

  private async read(signal: AbortSignal): Promise<void> {
    const all: Session[] = [];
    let cursor = "";
    do {
      const page: Page<Session> = await get(`sessions${query({ limit: "5000", cursor })}`, signal);
      all.push(...page.data);
      cursor = page.next;
    } while (cursor && all.length < mostSessions);
    this.sessions = all.reverse().sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
    fill(this.status, cursor ? `The oldest ${number(all.length)} sessions. Open others by key.` : count(all.length, "session"));
  }
}

function line(session: Session): HTMLElement {
  return h(
    "div",
    "row pair",
    h("span", "line", session.key),
    h("span", "", stateTag(session)),
    h("span", "line faint", count(session.messages, "message")),
    h("span", "faint", ago(session.updatedAt)),
  );
}
