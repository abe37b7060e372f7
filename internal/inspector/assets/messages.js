import { readMessage } from "./body.js";
import { button, giveWay, h, later, tag } from "./dom.js";
import { number } from "./format.js";
import { clipped } from "./text.js";
const isWrapped = ({ text }) => /^\s*<([\w -]+)>[\s\S]*<\/\1>\s*$/.test(text);
export function card(message, { edge = "", place, tokens, note, find = "" }) {
    const pieces = message.pieces.map((piece) => {
        const { label, text } = piece;
        const isAside = label === "thinking" || message.role === "system" || (message.pieces.length > 1 && isWrapped(piece));
        const isData = !isAside && (label !== "" || message.role === "tool");
        const content = clipped(text, find, isAside ? 240 : isData ? 360 : 1200);
        return h("div", `piece ${isAside ? "aside" : isData ? "code" : ""}`, label !== "" && h("span", "label", label), content);
    });
    return h("article", { class: `message ${edge}`, "data-role": message.role }, h("header", "", h("b", "", message.role), place !== undefined && h("span", "faint", `#${number(place + 1)}`)), h("div", "content", note && h("div", "why", note), ...pieces), h("span", { class: "faint figure", title: "Tokens" }, tokens !== undefined && number(tokens)));
}
export function entryCards(page, load, find) {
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
export function entryList(reader, last, count, find) {
    const load = (cursor) => reader.entries(last, count, cursor);
    return h("div", "messages", later(async () => entryCards(await load(""), load, find)));
}
