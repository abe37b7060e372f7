// Links from the gateway's account of a prompt to the things that it names. The words for a fate are the gateway's.

import { type Child, h } from "./dom.js";
import { number, places } from "./format.js";
import { link, noDetail, type Route, toCompaction, toRow } from "./route.js";
import type { Story } from "./story.js";
import type { Account, Moment, Stretch } from "./types.js";

export class Links {
  constructor(
    private readonly story: Story,
    private readonly account: Account,
    /** The row and the call that the account is of. */
    private readonly subject: Pick<Route, "row" | "call">,
  ) {}

  /** To one of the prompt's messages, by its index. */
  sent(index: number, label: string): HTMLElement {
    return h("a", { href: link({ ...this.subject, ...noDetail, tab: "prompt", at: String(index) }) }, label);
  }

  /** To entries as the session has them. */
  source({ last = "", count, position }: Pick<Stretch, "last" | "count" | "position">, label?: string): HTMLElement {
    const href = link({ ...this.subject, ...noDetail, tab: "source", entry: last, count: count > 1 ? String(count) : "" });
    return h("a", { href }, label ?? (position === undefined ? "A message" : places(position, count)));
  }

  call({ prompt, call = 0, turn = 0 }: Moment): Child {
    const found = this.story.calls.find((c) => c.id === prompt);
    const row = found?.row ?? this.story.rows.find((r) => r.kind === "turn" && r.ordinal === turn);
    const label = [call > 0 && `call ${number(call)}`, turn > 0 && `turn ${number(turn)}`].filter(Boolean).join(", of ");
    return row ? h("a", { href: toRow(row.id, found?.id) }, label) : label;
  }

  /** A summary that no compaction of this session made is one that a fork began with. */
  summary(id: string): HTMLElement {
    const row = this.story.compactions.find((r) => r.compaction?.summary.id === id);
    return row
      ? h("a", { href: toCompaction(row.id) }, row.name.toLowerCase())
      : this.source({ last: id, count: 1 }, "the inherited summary");
  }

  /** A stretch's fate, and where to read on. */
  why(stretch: Stretch): Child[] {
    const { fate, last, position, count, why } = stretch;
    // What a client has dropped may be what its own compaction covers.
    const covered = this.account.covers[this.account.summary ?? ""] ?? 0;
    const isCovered = fate === "summarised" || (fate === "dropped" && position !== undefined && position + count <= covered);
    const summary = fate === "summary" ? last : isCovered ? this.firstToCover(position, count) : undefined;
    return [
      why,
      summary && " · ",
      summary && this.summary(summary),
      stretch.in !== undefined && " · ",
      stretch.in !== undefined && this.sent(stretch.in, "what was sent"),
    ];
  }

  /** Later summaries only took in the first one's text. */
  private firstToCover(position: number | undefined, count: number): string | undefined {
    const { covers, summary } = this.account;
    if (position === undefined) return summary;
    const covering = Object.entries(covers).filter(([, covered]) => covered >= position + count);
    return covering.sort(([, a], [, b]) => a - b)[0]?.[0] ?? summary;
  }
}
