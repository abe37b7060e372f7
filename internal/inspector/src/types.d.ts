// The HTTP API's answers, as far as the page reads them.

export interface Page<T> {
  data: T[];
  next: string;
}

export interface Usage {
  input: number;
  output: number;
}

export interface Session {
  key: string;
  sessionId: string;
  updatedAt: string;
  state: "idle" | "running" | "waiting" | "damaged" | "needsUpgrade";
  messages: number;
  turns: number;
  compactions: number;
  billedTokens: Usage;
  parentKey?: string;
  engine: string;
  ownEngine: boolean;
}

export type Part = "system" | "tools" | "summary" | "history" | "additions" | "turn";
export type Breakdown = Partial<Record<Part, number>>;

export interface Plan {
  purpose?: "side" | "summary" | "engine";
  engine: string;
  model: string;
  renderer: string;
  api?: string;
  thread?: { previous?: string; held?: number };
  tokens: Breakdown;
  budget?: number;
  repaired?: number;
  trimmed?: number;
  excerpted?: number;
  lost?: string[];
  adapted?: string;
  imagesDropped?: number;
  resultsPruned?: number;
  assembleMicros?: number;
  degraded?: string;
}

export interface Compacted {
  engine: string;
  summary: { id: string };
  through: string;
  tokensBefore: number;
  tokensAfter: number;
}

interface Run {
  count: number;
}

interface Events {
  "session.created": { origin?: { length?: number; engine?: { id: string } } };
  "session.restored": { key: string };
  "session.branched": { length: number; reason: string };
  "step.admitted": { replaces?: number; heartbeat?: boolean };
  "step.failed": { reason: string };
  "view.changed": { dropped?: Run[]; restored?: Run[]; wordings?: object[] };
  "turn.pruned": { entries: object };
  "turn.committed": { replaces?: number; length: number; reason?: string; heartbeat?: boolean; idle?: boolean };
  "prompt.planned": Plan;
  "model.replied": { prompt?: string; usage?: Usage; hidden?: boolean; results?: { message: { toolName: string; isError?: boolean } }[] };
  "model.failed": { prompt?: string; message: string };
  "compaction.recorded": Compacted;
  "compaction.skipped": { failed?: boolean; reason?: string };
  "compaction.undone": { summary: string };
  "entry.pinned": { entry: string; pinned: boolean };
  "command.answered": { command: string; answer: string };
  "transcript.rewritten": { engine: string; entries: object };
  "engine.advanced": { engine: string; through: number; timings?: { point: string; micros: number }[] };
  "engine.chosen": { engine?: { id: string } };
  "engine.revoked": { engine: { id: string } };
  "engine.failed": { engine: string; operation: string; cause: string; quarantined?: boolean };
  "lease.accepted": { engine: string; purpose: string; holder: string };
  "lease.released": { lease: string; expired?: boolean };
  "subagent.prepared": { childKey: string; mode: string };
}

export interface Glimpse {
  count: number;
  tokens: number;
  last: string;
  rounds?: number;
  asked?: string;
  said?: string;
}

export type MarkOf<T extends keyof Events> = { id: string; type: T; time: string; data: Events[T]; entries?: Glimpse };
export type Mark = { [T in keyof Events]: MarkOf<T> }[keyof Events];

export interface Entry {
  id: string;
  position: number;
  message: { hiddenFromClient?: boolean };
  tokens: number;
  pinned?: boolean;
}

export type SentFate = "history" | "turn" | "pinned" | "summary" | "made" | "added";
export type LostFate = "summarised" | "excluded" | "pruned" | "trimmed" | "engine" | "branch" | "dropped";

export interface Stretch {
  fate: SentFate | LostFate;
  last?: string;
  position?: number;
  count: number;
  tokens: number;
  role?: string;
  preview?: string;
}

export interface Sources {
  sent: Stretch[];
  omitted: Stretch[];
  summary?: string;
  covers: Record<string, number>;
  matches: Stretch[];
  matched: number;
}

export interface Quarantine {
  engine: string;
  operation: string;
  cause: string;
}

export interface Engine {
  id: string;
  name: string;
  version?: string;
  selected: boolean;
  state: string;
  source: string;
  workers: number;
  quarantine?: Quarantine;
  quarantinedElsewhere?: Record<string, Quarantine>;
  note?: string;
}

export interface Finding {
  kind: string;
  problem: string;
  remedy: string;
  node?: string;
  unready?: boolean;
  subject?: string;
  key?: string;
}

export interface Status {
  ok: boolean;
  findings: Finding[];
  omitted?: number;
  quorum: boolean;
  nodes: { name: string; started: string; ready: boolean; projectionLag: number; quarantines?: Quarantine[]; error?: string }[];
  streams: { name: string; leader?: string; replicas: number; behind?: string[]; records: number; bytes: number; error?: string }[];
}
