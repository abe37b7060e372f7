// Counts as the host does, in OpenAI's o200k encoding. It is apart because its vocabulary is slow to load.
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import type { Block, Message } from "./contract.ts";
import { blocksOf } from "./transcript.ts";

const perMessage = 5;
const perToolCall = 8;
const perImage = 1600;
const summaryFraming = 50;
/** Bounds the tokenizer's time on a long run of one character. Cutting there can only add a token. */
const pieceLength = 8192;

export function countText(text = ""): number {
  let count = 0;
  for (let start = 0; start < text.length; start += pieceLength) {
    count += countTokens(text.slice(start, start + pieceLength), { disallowedSpecial: new Set() });
  }
  return count;
}

/** Estimates what a message of the engine's own adds to a prompt. */
export function countMessage(message: Message): number {
  const blocks = blocksOf(message);
  const breaks = Math.max(0, blocks.filter((block) => block.type === "text").length - 1);
  const summary = message.role === "compactionSummary" ? summaryFraming + countText(message.summary) : 0;
  const fields =
    countText(message.name) + countText(message.toolName) + countText(message.toolCallId) + countText(JSON.stringify(message.openai));
  return blocks.reduce((count, block) => count + countBlock(block), perMessage + breaks + summary + fields);
}

function countBlock(block: Block): number {
  switch (block.type) {
    case "text":
      return countText(block.text);
    case "thinking":
      return countText(block.thinking);
    case "toolCall":
      return perToolCall + countText(block.id) + countText(block.name) + countText(JSON.stringify(block.arguments));
    default:
      return perImage;
  }
}
