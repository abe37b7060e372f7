// What the bridge uses of OpenClaw.

export interface Block {
  type: string;
  text?: string;
  [member: string]: unknown;
}

export interface Message {
  role: string;
  timestamp?: number;
  content?: string | Block[];
  [member: string]: unknown;
}

/** Names a transcript. */
export interface Target {
  agentId?: string;
  sessionId: string;
  sessionKey: string;
}

/** A row of a transcript, on any branch and of any kind. */
export interface RawEvent {
  type: string;
  id?: string;
  parentId?: string | null;
  timestamp?: string;
  summary?: string;
  firstKeptEntryId?: string;
  customType?: string;
  content?: Message["content"];
}

/** `reset` says that the cursor no longer fits the transcript. `requiredBytes` says that the next row needs a larger page. */
export type Delta<Rows> =
  ({ kind: "page"; cursor: string; hasMore: boolean; requiredBytes?: number } & Rows) | { kind: "reset" | "missing" | "unavailable" };

export type Reader<Rows> = (params: Target & { cursor?: string; maxBytes: number }) => Promise<Delta<Rows>>;

export interface CompactResult {
  ok: boolean;
  compacted: boolean;
  reason?: string;
  result?: { summary?: string; tokensBefore?: number; tokensAfter?: number };
}

/** During a turn both readers stop before it, and throw if the cursor is past that point. */
export interface Host {
  /** The messages of the active branch, from before any reset or compaction too. */
  readVisible: Reader<{ entries: { entryId: string; message: Message }[] }>;
  readRaw: Reader<{ events: { event: RawEvent }[] }>;
  delegateCompaction(params: object): Promise<CompactResult>;
  warn(text: string): void;
}
