// Messages on their way to the gateway and back.
import type { Message, RawEvent } from "./host.ts";
import { shrink } from "./shrink.ts";

/** All that leaves OpenClaw of a message. Tools' `details` and providers' error texts may hold secrets. */
const allowed = [
  ...["role", "content", "timestamp", "name", "excludeFromContext", "toolCallId", "toolName", "isError"],
  ...["api", "provider", "model", "stopReason", "customType", "display", "command", "output", "exitCode"],
];

/** Under the gateway's default limit for a request, which would end the upload. */
const maxMessageBytes = 24 << 20;

export function outbound(message: Message): Message {
  const fields = Object.fromEntries(allowed.flatMap((name) => (message[name] == null ? [] : [[name, message[name]]])));
  const told = toldAsUser(message);
  const kept = { content: [], ...fields, role: message.role, ...(told && { role: "user", content: told, output: undefined }) };
  return shrink(kept, maxMessageBytes);
}

/** The content of a message that has a role of OpenClaw's own, and that its model gets from the user. */
function toldAsUser(message: Message): Message["content"] {
  // Runtime context is for one turn only.
  if (message.excludeFromContext || message.customType === "openclaw.runtime-context") return undefined;
  switch (message.role) {
    case "custom":
      return message.content?.length ? message.content : undefined;
    case "branchSummary":
      return `[A summary of a branch that this conversation has left.]\n${message.summary}`;
    case "bashExecution":
      return `[The user ran a command, with exit code ${message.exitCode ?? "unknown"}.]\n$ ${message.command}\n${message.output ?? ""}`;
    default:
      return undefined;
  }
}

const rowRoles = new Map([
  ["custom_message", "custom"],
  ["branch_summary", "branchSummary"],
]);

/** The message that a row stands for, if the model gets one and OpenClaw does not list it among the messages. */
export function noteOf({ type, timestamp, customType, content, summary }: RawEvent): Message | undefined {
  const note = { role: rowRoles.get(type) ?? "", timestamp: Date.parse(timestamp ?? "") || undefined, customType, content, summary };
  return toldAsUser(note) ? note : undefined;
}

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
