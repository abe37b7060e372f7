import { h } from "./dom.js";
import { link } from "./route.js";
export const edges = {
    history: "part-history",
    pinned: "part-history",
    added: "part-history",
    turn: "part-turn",
    summary: "part-summary",
    made: "part-additions",
};
export const wasSent = (fate) => fate in edges;
function compaction({ story }, summary) {
    const row = story.compactions.find((r) => r.compaction?.summary.id === summary);
    return row ? h("a", { href: link({ row: row.id, call: "", tab: "", against: "" }) }, row.name.toLowerCase()) : "an earlier compaction";
}
function firstToCover(subject, position) {
    let covering = subject.story.compactions.find((r) => r.compaction?.summary.id === subject.sources.summary)?.compaction;
    while (covering?.earlier && position < (subject.sources.covers[covering.earlier.summary.id] ?? 0))
        covering = covering.earlier;
    return covering?.summary.id;
}
export function explain(stretch, subject) {
    const { engine } = subject.call.plan;
    switch (stretch.fate) {
        case "history":
            return ["sent as history"];
        case "turn":
            return ["sent as part of the current turn"];
        case "pinned":
            return ["kept because it is pinned"];
        case "summary":
            return stretch.last ? ["the summary from ", compaction(subject, stretch.last)] : [`a summary by the engine ${engine}`];
        case "made":
            return [`written or shortened by ${engine === "legacy" ? "the host" : `the engine ${engine} or the host`}`];
        case "added":
            return ["sent by the client, and no part of the transcript"];
        case "dropped":
            return ["no longer in the history that the client sends"];
        case "summarised":
            return ["replaced by a summary in ", compaction(subject, firstToCover(subject, (stretch.position ?? 0) + stretch.count - 1))];
        case "excluded":
            return ["in no prompt: idle, empty, or not for a model"];
        case "pruned":
            return ["cut or left out because the turn outgrew its room"];
        case "trimmed":
            return [
                engine === "legacy"
                    ? "cut or left out by the host, to make the prompt fit"
                    : `left out by the engine ${engine}, or cut by the host to fit`,
            ];
        case "engine":
            return [`left out or changed by the engine ${engine}`];
        case "branch":
            return ["left behind by a reset, an edit or a rewrite"];
    }
}
