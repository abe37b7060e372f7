// Messages on their way to the gateway and back.
import type { Message } from "./host.ts";

/** All that leaves OpenClaw of a message. Tools' `details` and providers' error texts may hold secrets. */
const allowed = [
  ...["role", "content", "timestamp", "name", "excludeFromContext", "toolCallId", "toolName", "isError"],
  ...["api", "provider", "model", "stopReason", "customType", "display", "command", "output", "exitCode"],
];

/** Under the gateway's default limit for a request. */
const maxMessageBytes = 24 << 20;

export function outbound(message: Message): Message {
  const kept = { content: [], ...Object.fromEntries(allowed.flatMap((name) => (message[name] == null ? [] : [[name, message[name]]]))) };
  const bytes = Buffer.byteLength(JSON.stringify(kept));
  if (bytes <= maxMessageBytes) return { ...kept, role: message.role };
  return { ...kept, role: message.role, output: undefined, content: [{ type: "text", text: `[${bytes} bytes, too large to keep]` }] };
}

const zeros = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

/** Fills in what OpenClaw expects of every message, and an engine's own lack. */
export function inbound(messages: Message[]): Message[] {
  let timestamp = 0;
  return messages.map((message) => {
    timestamp = message.timestamp ?? timestamp;
    if (message.role === "compactionSummary") return { tokensBefore: 0, ...message, timestamp };
    if (message.role !== "assistant") return { ...message, timestamp };
    const content = typeof message.content === "string" ? [{ type: "text", text: message.content }] : message.content;
    const usage = { ...zeros, totalTokens: 0, cost: { ...zeros, total: 0 } };
    return { api: "turnpipe", provider: "turnpipe", model: "turnpipe", stopReason: "stop", usage, ...message, content, timestamp };
  });
}

/** OpenClaw hands an engine altered copies of messages, without ids. This much of them stays the same. */
export const stampOf = (message: Message): string => `${message.role} ${message.timestamp}`;

export const estimateTokens = (messages: Message[]): number =>
  messages.reduce((sum, message) => sum + Math.ceil(JSON.stringify(message.content ?? message.summary ?? "", withoutImages).length / 4), 0);

const withoutImages = (_: string, value: { type?: string } | null): unknown => (value?.type === "image" ? " ".repeat(4096) : value);
