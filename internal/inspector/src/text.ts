// Long texts, and the highlighting of what was looked for. Whether a model saw it is the gateway's to say.

import { button, type Child, fill, h } from "./dom.js";
import { number } from "./format.js";

/** Highlighting the start of a long passage is enough to find it, and keeps the pattern small. */
const mostWords = 200;

function patternOf(find: string): RegExp | undefined {
  const words = find
    .replace(/^[…\s]+|[…\s]+$/g, "")
    .slice(0, 4000)
    .split(/\s+/, mostWords);
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return words[0] ? new RegExp(`(${escaped.join("\\s+")})`, "i") : undefined;
}

export function marked(text: string, find: string): Child[] {
  const mostPieces = 2001;
  const pattern = patternOf(find);
  const pieces = pattern ? text.split(pattern) : [text];
  const first = pieces.slice(0, mostPieces).map((piece, i) => (i % 2 ? h("mark", "", piece) : piece));
  return [...first, pieces.slice(mostPieces).join("")];
}

/** Shows a part of a long text, and more on request: its start, or else the first place that is highlighted. */
export function clipped(text: string, find = "", length = 600): HTMLElement {
  const [lead, charactersPerLine] = [160, 60];
  const element = h("div", "text");
  const show = (start: number, end: number) => {
    const before = start > 0 && button("link", `${number(start)} characters before`, () => show(0, end));
    const after =
      end < text.length && button("link", `${number(text.length - end)} more characters`, () => show(start, end + 4 * end + 4000));
    fill(element, before, before && " …", ...marked(text.slice(start, end), find), after && "… ", after);
  };
  const match = patternOf(find)?.exec(text);
  const reach = match ? match.index + match[0].length + lead : 0;
  const opening = text
    .slice(0, length)
    .split("\n", length / charactersPerLine)
    .join("\n").length;
  const start = match && match.index > opening + lead ? match.index - lead : 0;
  const end = Math.max(opening, reach);
  show(start, text.length - end < lead ? text.length : end);
  return element;
}
