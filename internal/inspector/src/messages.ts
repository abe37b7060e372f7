import { type Message, type Piece, readMessage } from "./body.js";
import { button, type Child, giveWay, h, later, tag } from "./dom.js";
import { number } from "./format.js";
import type { Reader } from "./reader.js";
import { clipped } from "./text.js";
import type { Entry, Page } from "./types.js";

interface Trimmings {
  /** The classes that colour its edge. */
  edge?: string;
  place?: number | undefined;
  tokens?: number | undefined;
  note?: Child;
  find?: string;
}

/** Agents wrap what they add to a user's words in elements of their own. It gets less room, so that those words stand out. */
const isWrapped = ({ text }: Piece) => /^\s*<([\w -]+)>[\s\S]*<\/\1>\s*$/.test(text);

export function card(message: Message, { edge = "", place, tokens, note, find = "" }: Trimmings): HTMLElement {
  const pieces = message.pieces.map((piece) => {
    const { label, text } = piece;
    const isAside = label === "thinking" || message.role === "system" || (message.pieces.length > 1 && isWrapped(piece));
    const isData = !isAside && (label !== "" || message.role === "tool");
    const content = clipped(text, find, isAside ? 240 : isData ? 360 : 1200);
    return h("div", `piece ${isAside ? "aside" : isData ? "code" : ""}`, label !== "" && h("span", "label", label), content);
  });
  return h(
    "article",
    { class: `message ${edge}`, "data-role": message.role },
    h("header", "", h("b", "", message.role), place !== undefined && h("span", "faint", `#${number(place + 1)}`)),
    h("div", "content", note && h("div", "why", note), ...pieces),
    h("span", { class: "faint figure", title: "Tokens" }, tokens !== undefined && number(tokens)),
  );
}

/** Shows a page of entries, and a button for the next. */
export function entryCards(page: Page<Entry>, load: (cursor: string) => Promise<Page<Entry>>, find: string): Child[] {
  const cards = page.data.map(({ message, position, tokens, pinned }) => {
    const note = (pinned && tag("pinned")) || (message.hiddenFromClient && tag("hidden from the client"));
    const isSummary = message.role === "compactionSummary";
    return card(readMessage(message), {
      edge: isSummary ? "part-summary" : "",
      place: isSummary ? undefined : position,
      tokens,
      note,
      find,
    });
  });
  const rest = () => later(async () => entryCards(await load(page.next), load, find));
  const more = button("more", "Show more", () => giveWay(more, rest()));
  return [...cards, page.next !== "" && more];
}

export function entryList(reader: Reader, last: string, count: number, find: string): HTMLElement {
  const load = (cursor: string) => reader.entries(last, count, cursor);
  return h(
    "div",
    "messages",
    later(async () => entryCards(await load(""), load, find)),
  );
}
