import { readMessage } from "./body.js";
import { button, clipped, h, later, tag } from "./dom.js";
import { number } from "./format.js";
export function card(message, { edge = "", place, tokens, note, find = "" }) {
    const isData = message.role === "tool" || message.role === "tools" || message.role === "settings";
    const pieces = message.pieces.map(({ label, text }) => h("div", label || isData ? "piece code" : "piece", label !== "" && h("span", "label", label), clipped(text, find)));
    return h("article", `message ${edge}`, h("header", "", h("b", "", message.role), place !== undefined && h("span", "faint", `#${number(place + 1)}`)), h("div", "content", note && h("div", "why", note), ...pieces), h("span", { class: "faint figure", title: "Tokens" }, tokens !== undefined && number(tokens)));
}
export function entryCards(page, load, find) {
    const cards = page.data.map(({ message, position, tokens, pinned }) => {
        const note = (pinned && tag("pinned")) || (message.hiddenFromClient && tag("hidden from the client"));
        return card(readMessage(message), { place: position, tokens, note, find });
    });
    const more = button("more", "Show more", () => more.replaceWith(later(async () => entryCards(await load(page.next), load, find))));
    return [...cards, page.next !== "" && more];
}
export function entryList(reader, last, count, find) {
    const load = (cursor) => reader.entries(last, count, cursor);
    return later(async () => entryCards(await load(""), load, find));
}
export function disclosure(className, summary, content) {
    const element = h("details", className, h("summary", "", ...summary));
    element.addEventListener("toggle", () => element.append(...content()), { once: true });
    return element;
}
