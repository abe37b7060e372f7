// Helpers for cutting a list of entries where no tool call is parted from its result.
import type { Block, Entry, Message, Runtime } from "./contract.ts";

export function blocksOf({ content }: Message): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
}

/** Returns a message's summary, or its text blocks with a line break between them. */
export function textOf(message: Message): string {
  const texts = blocksOf(message).flatMap((block) => (block.type === "text" ? [block.text ?? ""] : []));
  return message.role === "compactionSummary" ? (message.summary ?? "") : texts.join("\n");
}

export function totalTokens(entries: readonly Entry[]): number {
  return entries.reduce((total, entry) => total + entry.tokens, 0);
}

/** Whether a message has a place in a prompt. */
export function isSendable(message: Message): boolean {
  if (message.excludeFromContext === true) return false;
  if (message.role !== "assistant") return ["user", "toolResult", "compactionSummary"].includes(message.role);
  if (message.keepInContext !== undefined && (blocksOf(message).length > 0 || message.saidWithoutText !== undefined)) return true;
  return blocksOf(message).some((block) => block.type === "toolCall" || (block.type === "text" && block.text?.trim()));
}

/** Whether entries can be parted before index `i`. */
export function canCut(entries: readonly Entry[], i: number): boolean {
  const message = entries[i]?.message;
  return i <= 0 || !message || (message.role !== "toolResult" && isSendable(message));
}

/** Returns the index from which the latest entries fit into the budget, which is their length if none do. */
export function recent(entries: readonly Entry[], budget: number): number {
  let start = entries.length;
  for (let i = entries.length - 1, room = budget; i >= 0; i--) {
    room -= entries[i]?.tokens ?? 0;
    if (room < 0) break;
    if (canCut(entries, i)) start = i;
  }
  return start;
}

/** Reads the transcript after a cursor to its end. With `reset`, the entries start from the beginning. */
export async function readAll(runtime: Runtime, from?: string): Promise<{ entries: Entry[]; cursor: string; reset: boolean }> {
  const all = { entries: [] as Entry[], cursor: from ?? "", reset: false };
  for (let more = true; more; ) {
    const page = await runtime.readTranscript({ cursor: all.cursor });
    if (page.reset) Object.assign(all, { entries: [], reset: true });
    all.entries.push(...page.entries);
    [all.cursor, more] = [page.cursor, page.more ?? false];
  }
  return all;
}
