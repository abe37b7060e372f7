import { refusedWith } from "./api.js";
import { plainText, readMessage } from "./body.js";
import { clipped, h } from "./dom.js";
import { count, places } from "./format.js";
import { entryCards } from "./messages.js";
export async function summaryView(reader, { summary, through, earlier }, find) {
    const one = async (id) => (await reader.entries(id, 1)).data[0];
    const load = (cursor) => reader.entries(through, 0, cursor);
    const [written, last, page] = await Promise.all([
        one(summary.id),
        one(through),
        load(earlier?.through ?? "").catch((error) => (refusedWith(400, error) ? load("") : Promise.reject(error))),
    ]);
    const first = page.data[0]?.position ?? last.position + 1;
    const before = earlier && first > 0 ? await one(earlier.summary.id) : undefined;
    const text = (entry) => h("div", "summary part-summary", clipped(plainText(readMessage(entry.message)), find, 20_000));
    const heading = (title, detail) => h("h3", "", title, " ", h("span", "faint", detail));
    return [
        h("div", "beside", h("section", "stack written", heading("The summary", count(written.tokens, "token")), text(written)), h("section", "stack replaced", before && heading("Replaced the earlier summary", `of ${places(0, first).toLowerCase()}`), before && text(before), page.data.length > 0 && heading("Replaced", places(first, last.position + 1 - first).toLowerCase()), h("div", "messages", ...entryCards(page, load, find)))),
    ];
}
