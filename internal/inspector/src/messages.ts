import { type Message, readMessage } from "./body.js";
import { button, type Child, clipped, h, later, tag } from "./dom.js";
import { number } from "./format.js";
import type { Reader } from "./reader.js";
import type { Entry, Page } from "./types.js";

interface Trimmings {
  /** The class that colours its edge. */
  edge?: string;
  place?: number | undefined;
  tokens?: number | undefined;
  note?: Child;
  find?: string;
}

export function card(message: Message, { edge = "", place, tokens, note, find = "" }: Trimmings): HTMLElement {
  const isData = message.role === "tool" || message.role === "tools" || message.role === "settings";
  const pieces = message.pieces.map(({ label, text }) =>
    h("div", label || isData ? "piece code" : "piece", label !== "" && h("span", "label", label), clipped(text, find)),
  );
  return h(
    "article",
    `message ${edge}`,
    h("header", "", h("b", "", message.role), place !== undefined && h("span", "faint", `#${number(place + 1)}`)),
    h("div", "content", note && h("div", "why", note), ...pieces),
    h("span", { class: "faint figure", title: "Tokens" }, tokens !== undefined && number(tokens)),
  );
}

/** Shows a page of entries, and a button for the next. */
export function entryCards(page: Page<Entry>, load: (cursor: string) => Promise<Page<Entry>>, find: string): Child[] {
  const cards = page.data.map(({ message, position, tokens, pinned }) => {
    const note = (pinned && tag("pinned")) || (message.hiddenFromClient && tag("hidden from the client"));
    return card(readMessage(message), { place: position, tokens, note, find });
  });
  const more = button("more", "Show more", () => more.replaceWith(later(async () => entryCards(await load(page.next), load, find))));
  return [...cards, page.next !== "" && more];
}

export function entryList(reader: Reader, last: string, count: number, find: string): HTMLElement {
  const load = (cursor: string) => reader.entries(last, count, cursor);
  return later(async () => entryCards(await load(""), load, find));
}

/** A disclosure whose content is made when it is first opened. */
export function disclosure(className: string, summary: Child[], content: () => Node[]): HTMLElement {
  const element = h("details", className, h("summary", "", ...summary));
  element.addEventListener("toggle", () => element.append(...content()), { once: true });
  return element;
}
