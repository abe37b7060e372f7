// The engine contract. Its names are those on the wire, which docs/reference/protocol.md describes.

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

/** A tool that an engine offers the model. The client never sees it or its calls. */
export interface Tool {
  /** Has 1 to 64 letters, digits, hyphens and underscores. A client's tool of the same name wins. */
  name: string;
  description?: string;
  /** The JSON Schema of an object. Without it the tool takes no arguments. */
  parameters?: object;
}

export interface Info {
  id: string;
  name: string;
  version?: string;
  ownsCompaction?: boolean;
  /** Asks for the finished steps of the current turn in the messages of `assemble`. */
  shapesOpenTurn?: boolean;
  /** Offered to the model beside the client's. The engine must have `callTool`. */
  tools?: Tool[];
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

/** What every call to an engine carries. The members after `runtime` are host fields. */
export interface Call extends Delivery {
  /** Unique across tenants, and never reused. */
  sessionId: string;
  /** What `sessionId` was before any compaction of this engine's named a successor. A call with no runtime repeats `sessionId`. */
  firstSessionId: string;
  /** Absent for the default tenant. */
  tenant?: string;
  runtime: Runtime;
  /** The client's name for the session. Another tenant's session may have it too, and so may a later one. */
  sessionKey?: string;
  sessionTarget?: { sessionId: string; sessionKey?: string };
  runtimeSettings?: { model: { requested?: string; resolved?: string }; limits: { promptTokenBudget?: number }; [member: string]: unknown };
  runtimeContext?: { tokenBudget: number; currentTokenCount: number; allowDeferredCompactionExecution?: boolean };
}

export interface AssembleParams extends Call {
  /** The context before the current turn. It is the engine's to change. */
  messages: Entry[];
  /**
   * With `shapesOpenTurn`, `messages` goes on with this many entries of the current turn: all before its latest step, which
   * the host appends. The user's messages among them reach the model as they are, whatever the result holds.
   */
  openTurnMessageCount?: number;
  tokenBudget: number;
  /** The size that the operator wants the whole conversation kept under. It does not follow each step's size, as the budget does. */
  workingTokens?: number;
  availableTools?: string[];
  model?: string;
  prompt?: string;
}

/** The entries, from `first` to `last`, that a message of an engine's own was made from. The inspector shows it, and no model does. */
export interface Source {
  first: string;
  last?: string;
  use?: "excerpted" | "recalled" | "folded";
  reason?: string;
}

export interface AssembleResult {
  /** Entries as given, changed copies of them, and messages of the engine's own. */
  messages: { id?: string; message: Message; sources?: Source[] }[];
  estimatedTokens: number;
  systemPromptAddition?: string;
  promptAuthority?: "assembled" | "preassembly_may_overflow";
  contextProjection?: { mode: "per_turn" | "thread_bootstrap"; epoch?: string; fingerprint?: string };
}

/** The runtime of this call cannot change the session. */
export interface CallToolParams extends Call {
  /** The same for every delivery of one call. */
  toolCallId: string;
  name: string;
  /** As the model wrote them. Nothing has checked them against the tool's schema. */
  arguments: Record<string, unknown>;
  /** As in `assemble`, but an engine that shapes the open turn also gets the step that came just before the call. */
  messages: Entry[];
  openTurnMessageCount?: number;
  /** How large a result can be before the model may get only an excerpt. */
  tokenBudget: number;
}

export interface CallToolResult {
  /** Text and images. */
  content: Block[];
  isError?: boolean;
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
  /** What this throws becomes an error result for the model, and does not count against the engine. */
  callTool?(params: CallToolParams): Answer<CallToolResult>;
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
  /** Gives the answer to `commitTurn` for an engine that stores nothing of a turn, so that its workers need no store in common. */
  claimTurn(request: { advancementKey: string }): Promise<{ status: "committed" | "duplicate" }>;
  /** Returns a runtime for work that goes on after the call. It lasts for 15 minutes, and cannot change the session. */
  later(): Promise<LaterRuntime>;
}

export type LaterRuntime = Pick<Runtime, "readTranscript" | "complete" | "searchMemory">;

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
