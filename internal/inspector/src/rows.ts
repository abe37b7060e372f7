import type { Breakdown, Compacted, Plan, Usage } from "./types.js";

export type Tone = "" | "good" | "warn" | "bad";

/** A line of the timeline: a turn, a compaction, a run of side calls, or anything else that happened. */
export interface Row {
  id: string;
  kind: "turn" | "compaction" | "side" | "note";
  time: number;
  /** What a turn or a compaction is called, such as "Turn 3". */
  name: string;
  title: string;
  subtitle: string;
  steps: Step[];
  calls: Call[];
  notices: Notice[];
  /** A turn's or a compaction's number among its kind. */
  ordinal?: number;
  /** A turn's entries are the `count` that end with `last`. */
  entries?: { last: string; count: number };
  compaction?: Compaction;
  /** The gateway's name for what a row without a prompt of the gateway's left in the context. */
  moment?: string;
  /** The key of the sub-agent that it is about. */
  child?: string;
}

export interface Compaction extends Compacted {
  undone?: boolean;
  /** The one that was recorded before it, and not undone by then. */
  earlier: Compaction | undefined;
}

/** A lifecycle call, a model call or a lease. It has no duration while it runs, or if the log has none. */
export interface Step {
  name: string;
  hint: string;
  ms?: number;
  /** It is over, and the log does not time it. */
  untimed?: boolean;
  tone?: Tone;
  call?: Call;
}

/** A model call, numbered from 1 in its session. */
export interface Call {
  id: string;
  ordinal: number;
  time: number;
  plan: Plan;
  row: Row;
  step: Step;
  usage?: Usage | undefined;
}

/** Something about a row that deserves a label in the timeline, and a sentence in its detail. */
export interface Notice {
  /** It is empty for what happens too often to point out. */
  label: string;
  text: string;
  tone: Tone;
}

/** A bar of the chart: a turn's prompt, or the context after a turn that had none. */
export interface Point {
  row: Row;
  tokens: Breakdown;
  call?: Call;
  /** The compaction that came just before it. */
  compaction: Row | undefined;
}
