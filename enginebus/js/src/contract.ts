// The engine contract. Its names are those on the wire, which docs/protocol.md describes.

/** A piece of a message. Unknown types and members survive unchanged. */
export interface Block {
  type: string;
  text?: string;
  thinking?: string;
  /** A tool call has `id`, `name` and `arguments`. */
  id?: string;
  name?: string;
  arguments?: Record<string, unknown>;
  [member: string]: unknown;
}

/** The host understands the roles `user`, `assistant`, `toolResult` and `compactionSummary`. */
export interface Message {
  role: string;
  content?: string | Block[];
  summary?: string;
  name?: string;
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  timestamp?: number;
  [member: string]: unknown;
}

/** A message of the transcript. `tokens` is the host's count, in the unit of every budget. */
export interface Entry {
  id: string;
  message: Message;
  tokens: number;
  pinned?: boolean;
}

export interface Info {
  id: string;
  name: string;
  version?: string;
  ownsCompaction?: boolean;
  /** Must be `durableTurns`, or legacy serves the turns. */
  transcriptSemantics?: { currentTurnFence?: string; turnAdvancementIdempotency?: string };
  turnMaintenanceMode?: "foreground" | "background";
  /** The host fields that calls may carry. Absent means all. */
  acceptedHostParams?: string[];
  hostRequirements?: Record<string, { requiredCapabilities: string[]; unsupportedMessage?: string }>;
}

/** For an engine that assembles only from what came before the turn, and commits atomically and idempotently. */
export const durableTurns = {
  currentTurnFence: "before-current-turn-entry-v1",
  turnAdvancementIdempotency: "atomic-idempotent-v1",
} as const;

/** What the SDK adds to every call. */
export interface Delivery {
  /** For logs. A redelivery keeps it. */
  callId: string;
  /** Aborts at the call's deadline, or when the host no longer wants the answer. */
  abortSignal: AbortSignal;
  /** The W3C trace context, if the gateway sends traces. */
  trace?: { traceparent: string; tracestate?: string };
}

/** What every call to an engine carries. The optional members are host fields. */
export interface Call extends Delivery {
  sessionId: string;
  runtime: Runtime;
  sessionKey?: string;
  sessionTarget?: { sessionId: string; sessionKey?: string };
  runtimeSettings?: { model: { requested?: string; resolved?: string }; limits: { promptTokenBudget?: number }; [member: string]: unknown };
  runtimeContext?: { tokenBudget: number; currentTokenCount: number; allowDeferredCompactionExecution?: boolean };
}

export interface AssembleParams extends Call {
  /** The context before the current turn. It is the engine's to change. */
  messages: Entry[];
  tokenBudget: number;
  availableTools?: string[];
  model?: string;
  prompt?: string;
}

export interface AssembleResult {
  /** Entries as given, changed copies of them, and messages of the engine's own. */
  messages: { id?: string; message: Message }[];
  estimatedTokens: number;
  systemPromptAddition?: string;
  promptAuthority?: "assembled" | "preassembly_may_overflow";
  contextProjection?: { mode: "per_turn" | "thread_bootstrap"; epoch?: string; fingerprint?: string };
}

export interface CompactRequest {
  tokenBudget?: number;
  currentTokenCount?: number;
  compactionTarget?: "budget" | "threshold";
  force?: boolean;
  customInstructions?: string;
}

/** The host records a `summary` in place of the entries before `firstKeptEntryId`, or of all. */
export interface Compaction {
  summary?: string;
  firstKeptEntryId?: string;
  tokensBefore?: number;
  tokensAfter?: number;
  sessionId?: string;
  details?: unknown;
}

export interface CompactResult {
  ok: boolean;
  compacted: boolean;
  reason?: string;
  result?: Compaction;
}

export interface Anchor {
  entryId: string;
  effectiveParentId?: string;
  activeMessagePosition: number;
}

export interface CommitTurnParams extends Call {
  advancementKey: string;
  admission: Anchor;
  terminal: Anchor;
  messages: Entry[];
  isHeartbeat?: boolean;
}

export interface AfterTurnParams extends Call {
  messages: Entry[];
  prePromptMessageCount: number;
  tokenBudget?: number;
  isHeartbeat?: boolean;
}

export interface MaintainResult {
  changed?: boolean;
  bytesFreed?: number;
  rewrittenEntries?: number;
  reason?: string;
}

export interface SubagentCall extends Call {
  parentSessionId: string;
  parentSessionKey: string;
  childSessionId: string;
  childSessionKey: string;
}

/** A call that can outlast the parent, whose key is erased with it. */
type LateSubagentCall = Omit<SubagentCall, "parentSessionKey"> & { parentSessionKey?: string };

type Answer<T> = T | Promise<T>;
// biome-ignore lint/suspicious/noConfusingVoidType: such a method need not return anything
type Optional<T> = Answer<T | void>;

/** Decides what a model sees. A session's calls arrive in order, and any call can arrive twice. */
export interface Engine {
  readonly info: Info;
  ingest(params: Call & { message: Entry; isHeartbeat?: boolean }): Optional<{ ingested: boolean }>;
  assemble(params: AssembleParams): Answer<AssembleResult>;
  compact(params: Call & CompactRequest): Answer<CompactResult>;
  commitTurn?(params: CommitTurnParams): Answer<{ status: "committed" | "duplicate" }>;
  bootstrap?(params: Call): Optional<{ bootstrapped: boolean; importedMessages?: number; reason?: string }>;
  ingestBatch?(params: Call & { messages: Entry[]; isHeartbeat?: boolean }): Optional<{ ingestedCount: number }>;
  afterTurn?(params: AfterTurnParams): Optional<{ queueCompaction?: boolean }>;
  maintain?(params: Call): Optional<MaintainResult>;
  /** The `rollback` token comes back to `rollbackSubagentSpawn` if the child does not start. */
  prepareSubagentSpawn?(params: SubagentCall & { contextMode?: "isolated" | "fork"; ttlMs?: number }): Optional<{ rollback?: string }>;
  rollbackSubagentSpawn?(params: LateSubagentCall & { rollback: string }): Answer<void>;
  onSubagentEnded?(params: LateSubagentCall & { reason: "completed" | "deleted" | "released" | "swept" }): Answer<void>;
  onSessionDeleted?(params: Call): Answer<void>;
  dispose?(): Answer<void>;
}

export interface MemoryQuery {
  query: string;
  limit?: number;
  tokenBudget?: number;
}

export interface MemoryResult {
  hits: { text: string; source?: string; score?: number }[];
  systemPromptAddition?: string;
}

/** A plugin for the memory slot. */
export interface Memory {
  readonly info: Info;
  search(query: MemoryQuery & Delivery & { tenant?: string }): Answer<MemoryResult>;
  dispose?(): Answer<void>;
}

export interface Page {
  entries: Entry[];
  cursor: string;
  more?: boolean;
  /** What was read before has been rewritten or left: `entries` starts from the beginning. */
  reset?: boolean;
  summary?: Compaction;
}

export interface CompleteRequest {
  messages: Message[];
  model?: string;
  systemPrompt?: string;
  maxTokens?: number;
  temperature?: number;
}

export interface Completion {
  text: string;
  model: string;
  stopReason: string;
  usage: { inputTokens: number; outputTokens: number };
}

/** What the host lends with a call. Once its lease is over, each method fails with the code `lease_ended`. */
export interface Runtime {
  readTranscript(request?: { cursor?: string; limit?: number; withSummary?: boolean }): Promise<Page>;
  rewriteTranscriptEntries(request: { replacements: { entryId: string; message: Message }[]; base?: string }): Promise<MaintainResult>;
  /** Runs the built-in summariser, or records the summary in `written`. */
  delegateCompaction(request: CompactRequest & { written?: Compaction }): Promise<CompactResult>;
  complete(request: CompleteRequest): Promise<Completion>;
  searchMemory(query: MemoryQuery): Promise<MemoryResult>;
}

/** An error that keeps its identity across the bus. Throw one with the code `fence` from `assemble` to let legacy serve a turn. */
export class BusError extends Error {
  override readonly name = "BusError";
  /** `lease_ended`, `rewrite_refused`, `model_failed` or `fence`, if it is one of those. */
  readonly code: string | undefined;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}
