// Messages on their way to the gateway and back.
import type { Message } from "./host.ts";

/** All that leaves OpenClaw of a message. Tools' `details` and providers' error texts may hold secrets. */
const allowed = [
  ...["role", "content", "timestamp", "name", "excludeFromContext", "toolCallId", "toolName", "isError"],
  ...["api", "provider", "model", "stopReason", "customType", "display", "command", "output", "exitCode"],
];

/** Under the gateway's default limit for a request, which would end the upload. */
const maxMessageBytes = 24 << 20;

export function outbound(message: Message): Message {
  const fields = Object.fromEntries(allowed.flatMap((name) => (message[name] == null ? [] : [[name, message[name]]])));
  const kept = { content: [], ...fields, role: message.role };
  return Buffer.byteLength(JSON.stringify(kept)) <= maxMessageBytes ? kept : tooLarge(kept);
}

export const tooLarge = (message: Message): Message => ({
  ...message,
  output: undefined,
  content: [{ type: "text", text: "[too large to keep]" }],
});

/** Keeps the place of a message that the gateway cannot read. No model sees it. */
export const unreadable: Message = {
  role: "custom",
  excludeFromContext: true,
  content: [{ type: "text", text: "[a message that the gateway refused]" }],
};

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
