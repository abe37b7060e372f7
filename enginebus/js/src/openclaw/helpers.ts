// What a plugin imports from "openclaw/plugin-sdk/...", on top of a call's runtime.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Call, CompactRequest, CompactResult, CompleteRequest, Message, Runtime } from "../contract.ts";
import { readAll } from "../transcript.ts";
import { agentId, modelOf, provider } from "./names.ts";

/** OpenClaw's helpers take no runtime, so the call that they are used in, or that began their work, supplies it. */
export const current = new AsyncLocalStorage<{ call: Call; memory?: string }>();

function callOf(helper: string, sessionId: string | undefined): Call {
  const call = current.getStore()?.call;
  if (!call) throw new Error(`${helper} works only in a call to the engine, and in work that one has begun`);
  if (sessionId && sessionId !== call.sessionId && sessionId !== call.firstSessionId)
    throw new Error(`${helper} reaches only the session of the call`);
  return call;
}

export async function complete(runtime: Runtime, request: CompleteRequest): Promise<object> {
  const { messages, model, systemPrompt, maxTokens, temperature } = request;
  const answer = await runtime.complete({ messages, model: modelOf(model), systemPrompt, maxTokens, temperature });
  const usage = { ...answer.usage, totalTokens: answer.usage.inputTokens + answer.usage.outputTokens };
  return { ...answer, usage, provider, agentId };
}

export async function completeInCall(request: CompleteRequest): Promise<object> {
  return complete(callOf("api.runtime.llm.complete", undefined).runtime, request);
}

/** OpenClaw's cursors also know their place, which each entry reports. */
interface Place {
  cursor?: string;
  seq: number;
  parentId: string | null;
}

const start: Place = { seq: 0, parentId: null };
const encode = (place: Place): string => Buffer.from(JSON.stringify(place)).toString("base64url");

function decode(cursor: string): Place | undefined {
  try {
    const place = JSON.parse(Buffer.from(cursor, "base64url").toString()) as Place;
    return Number.isInteger(place.seq) ? place : undefined;
  } catch {
    return undefined;
  }
}

function advance(place: Place, { id, message }: { id: string; message: Message }): object {
  const createdAt = message.timestamp ? new Date(message.timestamp).toISOString() : undefined;
  const entry = { entryId: id, parentId: place.parentId, seq: ++place.seq, message, role: message.role, createdAt };
  place.parentId = id;
  return entry;
}

export const helpers = {
  definePluginEntry: <T>(entry: T): T => entry,
  emptyPluginConfigSchema: (): object => ({ jsonSchema: { type: "object", additionalProperties: false, properties: {} } }),

  async delegateCompactionToRuntime(params: CompactRequest & { sessionId?: string }): Promise<CompactResult> {
    return callOf("delegateCompactionToRuntime", params.sessionId).runtime.delegateCompaction(params);
  },

  /** The memory plugin has been asked before `assemble`, since this cannot wait. */
  buildMemorySystemPromptAddition: (): string | undefined => current.getStore()?.memory,

  async readSessionTranscriptVisibleMessageDelta(params: { sessionId?: string; cursor?: string; maxMessages?: number }): Promise<object> {
    const { runtime } = callOf("readSessionTranscriptVisibleMessageDelta", params.sessionId);
    const place = params.cursor === undefined ? { ...start } : decode(params.cursor);
    if (!place) return { kind: "reset", cursor: encode(start), reason: "invalid_cursor" };
    const page = await runtime.readTranscript({ cursor: place.cursor, limit: params.maxMessages });
    if (page.reset) return { kind: "reset", cursor: encode(start), reason: "anchor_missing" };
    const entries = page.entries.map((entry) => advance(place, entry));
    const serializedBytes = Buffer.byteLength(JSON.stringify(entries));
    return { kind: "page", cursor: encode({ ...place, cursor: page.cursor }), entries, hasMore: page.more ?? false, serializedBytes };
  },

  async readVisibleSessionTranscriptMessageEntries(params: { sessionId?: string }): Promise<object[]> {
    const place = { ...start };
    const { entries } = await readAll(callOf("readVisibleSessionTranscriptMessageEntries", params.sessionId).runtime);
    return entries.map((entry) => advance(place, entry));
  },
};
