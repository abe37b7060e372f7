import { get, query } from "./api.js";
import { empty, h, later } from "./dom.js";
import { entryCards } from "./messages.js";
export function transcriptView(reader) {
    const positions = new Map([["", 0]]);
    const load = async (cursor) => {
        const page = await get(`${reader.path}/messages${query({ cursor, limit: "200" })}`, { signal: reader.signal });
        const first = positions.get(cursor) ?? 0;
        positions.set(page.next, first + page.data.length);
        return { data: page.data.map((entry, i) => ({ ...entry, position: first + i })), next: page.next };
    };
    const cards = later(async () => {
        const page = await load("");
        return page.data.length > 0 ? entryCards(page, load, "") : [empty("No messages yet", "A turn joins the transcript when it ends.")];
    });
    return h("div", { class: "transcript body", tabindex: 0 }, h("div", "messages", cards));
}
