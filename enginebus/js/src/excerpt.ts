// Messages made shorter, or written out as text.
import type { Block, Message } from "./contract.ts";
import { blocksOf } from "./transcript.ts";

/** Keeps about `keep` UTF-16 units of text, two thirds from its beginning and one from its end, and marks the gap. */
export function clip(text: string, keep: number): string {
  const markerLength = 48;
  if (text.length - markerLength <= keep) return text;
  const head = text.slice(0, Math.floor((Math.max(keep, 0) * 2) / 3)).replace(/[\ud800-\udbff]$/, "");
  const tail = text.slice(text.length - Math.floor(Math.max(keep, 0) / 3)).replace(/^[\udc00-\udfff]/, "");
  return `${head}\n[… truncated: ${text.length - head.length - tail.length} characters left out …]\n${tail}`;
}

function shorten(message: Message, keep: number): Message {
  const blocks = blocksOf(message).filter((block) => block.type !== "thinking");
  const calls = blocks.filter((block) => block.type === "toolCall");
  const texts = blocks
    .filter((block) => block.type !== "toolCall")
    .map((block) => (block.type === "text" ? (block.text ?? "") : "[An attachment was left out here to fit the model's limits.]"));
  const share = keep / Math.max(1, calls.length + Math.min(1, texts.length));
  const content: Block[] = texts.length > 0 ? [{ type: "text", text: clip(texts.join("\n"), share) }] : [];
  for (const call of calls) {
    const whole = JSON.stringify(call.arguments ?? {});
    const part = clip(whole, share);
    content.push(part === whole ? call : { type: "toolCall", id: call.id, name: call.name, arguments: { excerpt: part } });
  }
  const { role, name, toolCallId, toolName, isError, summary } = message;
  return { role, name, toolCallId, toolName, isError, content, summary: summary && clip(summary, keep) };
}

/**
 * Cuts a message down to `limit` tokens by `count`, or to the least that still says what it was.
 * Tool calls keep their ids and names. Reasoning goes whole, since cutting voids its signature.
 */
export function excerpt(message: Message, limit: number, count: (message: Message) => number): Message {
  const mostPerToken = 8;
  let [cut, tokens] = [message, count(message)];
  for (let keep = Math.max(limit, 0) * mostPerToken; tokens > limit; keep = Math.floor((((keep * limit) / tokens) * 15) / 16)) {
    cut = shorten(message, keep);
    tokens = count(cut);
    if (keep <= 0) return tokens < count(message) ? cut : message;
  }
  return cut;
}

/** Writes a message out for a model to read about. Its text cannot pose as another speaker, or end the quotation. */
export function quote(message: Message): string {
  const lines = blocksOf(message).flatMap((block) => {
    if (block.type === "thinking") return [];
    if (block.type === "toolCall") return [`[calls ${block.name} with ${JSON.stringify(block.arguments)}]`];
    return [block.type === "text" ? block.text : `[${block.type}]`];
  });
  if (message.summary) lines.push(message.summary);
  const name = (message.name ?? "") + (message.toolName ?? "");
  const inside = `role=${JSON.stringify(message.role)}${name && ` name=${JSON.stringify(name)}`}>${lines.join("\n")}`;
  return `<message ${inside.replace(/<(?=\/?message|\/conversation|\/earlier-summary)/g, "&lt;")}</message>\n`;
}
