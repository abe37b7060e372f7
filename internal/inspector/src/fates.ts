// Words for why a prompt has a message, or lacks one.

import { type Child, h } from "./dom.js";
import { link } from "./route.js";
import type { Call } from "./rows.js";
import type { Story } from "./story.js";
import type { LostFate, SentFate, Sources, Stretch } from "./types.js";

/** The part of the prompt that each kind of sent message counts under. */
export const edges: Record<SentFate, string> = {
  history: "part-history",
  pinned: "part-history",
  added: "part-history",
  turn: "part-turn",
  summary: "part-summary",
  made: "part-additions",
};

export const wasSent = (fate: SentFate | LostFate): fate is SentFate => fate in edges;

export interface Subject {
  story: Story;
  call: Call;
  sources: Sources;
}

function compaction({ story }: Subject, summary: string | undefined): Child {
  const row = story.compactions.find((r) => r.compaction?.summary.id === summary);
  return row ? h("a", { href: link({ row: row.id, call: "", tab: "", against: "" }) }, row.name.toLowerCase()) : "an earlier compaction";
}

/** Finds the first of the compactions behind the summary in force that took the entry in. */
function firstToCover(subject: Subject, position: number): string | undefined {
  let covering = subject.story.compactions.find((r) => r.compaction?.summary.id === subject.sources.summary)?.compaction;
  while (covering?.earlier && position < (subject.sources.covers[covering.earlier.summary.id] ?? 0)) covering = covering.earlier;
  return covering?.summary.id;
}

export function explain(stretch: Stretch, subject: Subject): Child[] {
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
