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
  title?: string;
  client?: string;
  activeAt: string;
  state: "idle" | "running" | "waiting" | "damaged" | "needsUpgrade";
  messages: number;
  turns: number;
  sideCalls: number;
  compactions: number;
  billedTokens: Usage;
  usage?: import("./cost.js").SessionUsage;
  parentKey?: string;
  engine: string;
  ownEngine: boolean;
}

export type Part = "system" | "tools" | "summary" | "history" | "additions" | "turn";
export type Breakdown = Partial<Record<Part, number>>;

export interface Plan {
  purpose?: "side" | "summary" | "engine" | "host";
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
  "session.restored": { sessionId: string };
  "session.branched": { length: number; reason: string; sideCall?: string };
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
  "subagent.prepared": { childKey?: string; mode: string };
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
  message: { role: string; hiddenFromClient?: boolean };
  tokens: number;
  pinned?: boolean;
}

export interface Stretch {
  fate: string;
  why: string;
  last?: string;
  position?: number;
  count: number;
  tokens: number;
  from?: Stretch[];
  in?: number;
  holds?: boolean;
  message?: { content?: unknown };
  withheld?: number[];
}

export interface Match extends Stretch {
  sent: boolean;
  role: string;
  preview: string;
}

export interface Place {
  part: "system" | "tools" | "message";
  index: number;
  role?: string;
  preview: string;
}

export interface Moment {
  prompt?: string;
  call?: number;
  turn?: number;
}

export interface Account extends Moment {
  basis: "prompt" | "host" | "context";
  failure?: string;
  truncated?: boolean;
  sent: Stretch[];
  omitted: Stretch[];
  summary?: string;
  covers: Record<string, number>;
  addition?: string;
  verdict?: string;
  seen: boolean;
  places: Place[];
  matches: Match[];
  matched: number;
  left?: { lastSeen: Moment; at: Moment; why: string };
}

export interface Quarantine {
  engine: string;
  tenant?: string;
  node?: string;
  operation: string;
  cause: string;
  since: string;
}

export interface Tenant {
  name: string;
  current?: boolean;
  sessions: number;
  activeAt?: string;
}

export interface Used {
  tenant: string;
  calls: number;
  inputTokens: number;
  outputTokens: number;
}

export interface Members {
  nodes: { name: string; up: boolean }[];
  removed?: string[];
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
  quarantinedForOthers?: Quarantine[];
  note?: string;
}

export interface Finding {
  kind: string;
  problem: string;
  remedy: string;
  node?: string;
  unready?: boolean;
  subject?: string;
  tenant?: string;
  key?: string;
}

export interface Status {
  ok: boolean;
  findings: Finding[];
  omitted?: number;
  quorum: boolean;
  nodes: { name: string; started: string; ready: boolean; projectionLag: number; error?: string }[];
  streams: { name: string; leader?: string; replicas: number; behind?: string[]; records: number; bytes: number; error?: string }[];
}

export interface Share {
  share: number | null;
}

export interface Score {
  steps: number;
  refused: number;
  summaryCalls: number;
  promptTokens: number;
  cost: Share;
  names: Share;
  lines: Share;
  userMessages: Share;
}

export interface ShadowReport {
  engine: string;
  sessions: number;
  failed: number;
  waiting: number;
  serving: Score;
  shadow: Score;
  data: { failure?: string }[];
}

interface Sizes {
  recorded: { tokens: number; reusable: number };
  rerun: { tokens: number; reusable: number };
}

export interface RerunStep extends Sizes {
  turn: number;
  step: number;
  prompt?: string;
  refused?: string;
  differences?: object[];
  notes?: string[];
}

export interface Rerun {
  engine: string;
  totals: Sizes & { steps: number; placeholders: number; scores: { recorded: Score; rerun: Score } };
  steps: RerunStep[];
  error?: string;
  body?: string;
  sources?: Pick<Account, "seen" | "verdict">;
}
