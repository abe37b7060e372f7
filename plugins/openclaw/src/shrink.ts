// Makes a message that is too large for the gateway fit, and keeps as much of it as it can.
import type { Block, Message } from "./host.ts";

export const bytesOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));

/** An attachment cannot be cut, only kept or left out. */
const isAttachment = (block: Block): boolean => !["text", "thinking", "toolCall"].includes(block.type);

/** Returns a message of at most `maxBytes`, or the least that still says what it was. */
export function shrink(message: Message, maxBytes: number): Message {
  const bytes = bytesOf(message);
  if (bytes <= maxBytes) return message;
  const blocks = typeof message.content === "string" ? [{ type: "text", text: message.content }] : (message.content ?? []);
  const wordBytes = bytesOf({ ...message, content: blocks.filter((block) => !isAttachment(block)) });
  // Words come first. If they have to be cut anyway, small attachments cost them little.
  const room = wordBytes <= maxBytes ? maxBytes - wordBytes : maxBytes / 8;
  const whole = { ...message, content: withAttachmentsIn(room, blocks) };
  let cut: Message = whole;
  for (let keep = maxBytes; bytesOf(cut) > maxBytes && keep > 0; keep = Math.floor(keep * Math.min(0.9, maxBytes / bytesOf(cut)))) {
    cut = excerpt(whole, keep);
  }
  return cut;
}

/** Keeps the smallest attachments that fit, and puts a note in the place of each other. */
function withAttachmentsIn(room: number, blocks: Block[]): Block[] {
  const noteBytes = 100;
  const attachments = blocks.filter(isAttachment).map((block) => ({ block, bytes: bytesOf(block) }));
  const notes = new Map<Block, Block>();
  let used = attachments.length * noteBytes;
  for (const { block, bytes } of attachments.sort((a, b) => a.bytes - b.bytes)) {
    used += bytes;
    if (used > room) notes.set(block, { type: "text", text: `[An attachment of ${bytes} bytes was too large to keep.]` });
  }
  return blocks.map((block) => notes.get(block) ?? block);
}

/** Cuts the text, and each call's arguments, to `keep` characters. Reasoning goes whole, since cutting voids its signature. */
function excerpt(message: Message & { content: Block[] }, keep: number): Message {
  const texts = message.content.filter((block) => block.type === "text").map((block) => block.text);
  const content: Block[] = texts.length > 0 ? [{ type: "text", text: clip(texts.join("\n"), keep) }] : [];
  for (const block of message.content) {
    if (isAttachment(block)) content.push(block);
    if (block.type !== "toolCall") continue;
    const given = JSON.stringify(block.arguments ?? {});
    content.push(
      given.length <= keep ? block : { type: "toolCall", id: block.id, name: block.name, arguments: { excerpt: clip(given, keep) } },
    );
  }
  const [command, output] = [message.command, message.output].map((text) => (typeof text === "string" ? clip(text, keep) : undefined));
  return { ...message, content, command, output };
}

/** Keeps two thirds from the beginning and one from the end, and parts no surrogate pair. */
function clip(text: string, keep: number): string {
  if (text.length <= keep) return text;
  const head = text.slice(0, Math.floor((keep * 2) / 3)).replace(/[\ud800-\udbff]$/, "");
  const tail = text.slice(text.length - Math.floor(keep / 3)).replace(/^[\udc00-\udfff]/, "");
  return `${head}\n[… too large to keep: ${text.length - head.length - tail.length} characters left out …]\n${tail}`;
}
