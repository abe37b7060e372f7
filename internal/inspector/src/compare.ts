import { type Body, type Message, plainText } from "./body.js";
import { diff, type Hunk } from "./diff.js";
import { type Child, clipped, empty, folded, form, h, tag } from "./dom.js";
import { count, number, percent, total } from "./format.js";
import { card, disclosure } from "./messages.js";
import type { Reader } from "./reader.js";
import { go, link } from "./route.js";
import type { Call } from "./rows.js";

/** Compares a prompt with another: by default the one before it with the same purpose. */
export async function diffView(reader: Reader, call: Call, against: string, find: string): Promise<Child[]> {
  const { calls } = reader.story;
  const base =
    calls.find((c) => c.id === against) ?? calls.findLast((c) => c.ordinal < call.ordinal && c.plan.purpose === call.plan.purpose);
  if (!base)
    return [
      chooser(calls, call, base),
      empty("Nothing came before", "This is the first call of its kind. Name another to compare it with."),
    ];
  const [before, after] = await Promise.all([reader.body(base), reader.body(call)]);
  const hunks = diff(everything(before), everything(after), (message) => message.key);
  const changes = hunks.flatMap((hunk) => ("same" in hunk ? [] : [hunk]));
  const growth = total(call.plan.tokens) - total(base.plan.tokens);
  const facts = h(
    "p",
    "keys",
    tag(`${number(changes.flatMap((hunk) => hunk.added).length)} added`, "good"),
    tag(`${number(changes.flatMap((hunk) => hunk.removed).length)} removed`, "bad"),
    h("span", "", `${growth < 0 ? "−" : "+"}${count(Math.abs(growth), "token")}`),
    h("span", "faint", `The first ${percent(sharedStart(before.raw, after.raw), after.raw.length)} of the body is unchanged.`),
  );
  const cards = hunks.flatMap((hunk) => hunkCards(hunk, find));
  return [chooser(calls, call, base), facts, h("div", "messages", ...folded(cards, (make) => make()))];
}

const everything = (body: Body) => [...body.preamble, ...body.conversation];

function sharedStart(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function chooser(calls: Call[], call: Call, base: Call | undefined): HTMLElement {
  const input = h("input", { type: "number", min: 1, value: base?.ordinal, required: "required" });
  input.addEventListener("focus", () => input.setAttribute("max", String(calls.length)));
  return form(
    "keys",
    () => go(link({ row: call.row.id, call: call.id, against: calls[input.valueAsNumber - 1]?.id ?? "" })),
    h("label", "", `Changes in call ${call.ordinal} since call `, input),
    h("button", "", "Compare"),
    base && h("span", "faint", base.row.name),
  );
}

function hunkCards(hunk: Hunk<Message>, find: string): (() => Node)[] {
  if ("same" in hunk) {
    const summary = [h("b", "", "same"), h("span", "line faint", count(hunk.same.length, "message"))];
    return [() => disclosure("preamble", summary, () => folded(hunk.same, (message) => card(message, { find })))];
  }
  const [removed, added] = [[...hunk.removed], [...hunk.added]];
  const edits: (() => Node)[] = [];
  while (removed[0] && added[0] && removed[0].role === added[0].role) {
    const edit = edited(removed[0], added[0], find);
    if (!edit) break;
    edits.push(edit);
    removed.shift();
    added.shift();
  }
  const as = (edge: string) => (message: Message) => () => card(message, { edge, find });
  return [...edits, ...removed.map(as("removed")), ...added.map(as("added"))];
}

/** Shows one message as an edit of another, line by line, if they have a line in common. */
function edited(before: Message, after: Message, find: string): (() => Node) | undefined {
  const hunks = diff(plainText(before).split("\n"), plainText(after).split("\n"), (line) => line);
  if (hunks.length < 2 || !hunks.some((hunk) => "same" in hunk && hunk.same.join("").trim())) return undefined;
  const lines = (element: "div" | "del" | "ins", some: string[]) => some.length > 0 && h(element, "", clipped(some.join("\n"), find));
  const show = (hunk: Hunk<string>) =>
    h("div", "", ...("same" in hunk ? [lines("div", hunk.same)] : [lines("del", hunk.removed), lines("ins", hunk.added)]));
  return () => h("article", "message edited", h("header", "", h("b", "", after.role)), h("div", "content", ...folded(hunks, show)));
}
