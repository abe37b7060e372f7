import { refusedWith } from "./api.js";
import { plainText, readMessage } from "./body.js";
import { type Child, h } from "./dom.js";
import { count, places } from "./format.js";
import { entryCards } from "./messages.js";
import type { Reader } from "./reader.js";
import type { Compaction } from "./rows.js";
import { clipped } from "./text.js";
import type { Entry } from "./types.js";

/** Shows a summary beside what it replaced: the summary before it, which a fork may have begun with, and the entries since. */
export async function summaryView(reader: Reader, { summary, through, earlier }: Compaction, find: string): Promise<Child[]> {
  const one = async (id: string) => (await reader.entries(id, 1)).data[0] as Entry;
  const [written, last] = await Promise.all([one(summary.id), one(through)]);
  const start = !earlier && reader.story.inherits ? await reader.account("start", "") : undefined;
  const inherited = Math.min(last.position, start?.covers[start.summary ?? ""] ?? 0);
  const load = (cursor: string) => reader.entries(through, last.position + 1 - inherited, cursor);
  // The cursor is refused if the earlier summary was of another branch.
  const page = await load(earlier?.through ?? "").catch((error) => (refusedWith(400, error) ? load("") : Promise.reject(error)));
  const first = page.data[0]?.position ?? last.position + 1;
  const earlierId = earlier?.summary.id ?? start?.summary;
  const before = earlierId && first > 0 ? await one(earlierId) : undefined;
  const text = (entry: Entry) => h("div", "summary part-summary", clipped(plainText(readMessage(entry.message)), find, 20_000));
  const heading = (title: string, detail: string) => h("h3", "", title, " ", h("span", "faint", detail));
  return [
    h(
      "div",
      "beside",
      h("section", "stack written", heading("The summary", count(written.tokens, "token")), text(written)),
      h(
        "section",
        "stack replaced",
        before && heading("Replaced the earlier summary", `of ${places(0, first).toLowerCase()}`),
        before && text(before),
        page.data.length > 0 && heading("Replaced", places(first, last.position + 1 - first).toLowerCase()),
        h("div", "messages", ...entryCards(page, load, find)),
      ),
    ),
  ];
}
