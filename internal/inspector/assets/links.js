import { h } from "./dom.js";
import { number, places } from "./format.js";
import { link, noDetail, toCompaction, toRow } from "./route.js";
export class Links {
    story;
    account;
    subject;
    constructor(story, account, subject) {
        this.story = story;
        this.account = account;
        this.subject = subject;
    }
    sent(index, label) {
        return h("a", { href: link({ ...this.subject, ...noDetail, tab: "prompt", at: String(index) }) }, label);
    }
    source({ last = "", count, position }, label) {
        const href = link({ ...this.subject, ...noDetail, tab: "source", entry: last, count: count > 1 ? String(count) : "" });
        return h("a", { href }, label ?? (position === undefined ? "A message" : places(position, count)));
    }
    call({ prompt, call = 0, turn = 0 }) {
        const found = this.story.calls.find((c) => c.id === prompt);
        const row = found?.row ?? this.story.rows.find((r) => r.kind === "turn" && r.ordinal === turn);
        const label = [call > 0 && `call ${number(call)}`, turn > 0 && `turn ${number(turn)}`].filter(Boolean).join(", of ");
        return row ? h("a", { href: toRow(row.id, found?.id) }, label) : label;
    }
    summary(id) {
        const row = this.story.compactions.find((r) => r.compaction?.summary.id === id);
        return row
            ? h("a", { href: toCompaction(row.id) }, row.name.toLowerCase())
            : this.source({ last: id, count: 1 }, "the inherited summary");
    }
    why(stretch) {
        const { fate, last, position, count, why } = stretch;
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
    firstToCover(position, count) {
        const { covers, summary } = this.account;
        if (position === undefined)
            return summary;
        const covering = Object.entries(covers).filter(([, covered]) => covered >= position + count);
        return covering.sort(([, a], [, b]) => a - b)[0]?.[0] ?? summary;
    }
}
