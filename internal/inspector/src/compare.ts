import { type Message, plainText } from "./body.js";
import { diff, type Hunk, sharedEnds } from "./diff.js";
import { type Child, disclosure, empty, folded, form, h, notice, tag } from "./dom.js";
import { count, number, percent, total } from "./format.js";
import { card } from "./messages.js";
import type { Prompt, Reader } from "./reader.js";
import { go, link, type Route } from "./route.js";
import type { Call } from "./rows.js";
import { clipped } from "./text.js";

/** Of the text that an edit leaves alone, this many characters are shown on each side. */
const context = 100;

interface Change {
  kind: "same" | "added" | "removed" | "edited";
  make: () => HTMLElement;
}

/** Compares a prompt with another: by default the one before it with the same purpose. It goes by content, and not by spelling. */
export async function diffView(reader: Reader, call: Call, { against, find }: Route): Promise<Child[]> {
  const { calls } = reader.story;
  const named = calls.find((c) => c.id === against);
  const isAlike = (c: Call) => c.plan.purpose === call.plan.purpose && (c.row.kind === "side") === (call.row.kind === "side");
  const base = named ?? calls.findLast((c) => c.ordinal < call.ordinal && isAlike(c));
  const unknown = against !== "" && !named && notice("warn", "The session has no such call to compare with as the link names.");
  if (!base) {
    const none = empty("Nothing came before", "This is the first call of its kind. Name another to compare it with.");
    return [unknown, chooser(calls, call, base), none];
  }
  const [before, after] = await Promise.all([reader.prompt(base.id, base), reader.prompt(call.id, call)]);
  const changes = diff(everything(before), everything(after), (message) => JSON.stringify(message)).flatMap((hunk) =>
    changesOf(hunk, find),
  );
  const tally = (kind: Change["kind"], tone: string) => {
    const n = changes.filter((change) => change.kind === kind).length;
    return n > 0 && tag(`${number(n)} ${kind}`, tone);
  };
  const growth = total(call.plan.tokens) - total(base.plan.tokens);
  const facts = h(
    "p",
    "keys changes",
    changes.every((change) => change.kind === "same") && tag("no change in content"),
    tally("added", "good"),
    tally("removed", "bad"),
    tally("edited", "warn"),
    h("span", "", `${growth < 0 ? "−" : "+"}${count(Math.abs(growth), "token")}`),
    ...spelling(before, after).map((text) => h("span", "faint", text)),
  );
  return [unknown, chooser(calls, call, base), facts, h("div", "messages", ...folded(changes, ({ make }) => make()))];
}

const everything = (prompt: Prompt) => [...prompt.preamble, ...prompt.conversation];

/** What changed in the request and not in its content. */
function spelling({ body: before }: Prompt, { body: after }: Prompt): string[] {
  if (!before || !after) return [];
  const only = (some: string[], others: string[]) => some.filter((marker) => !others.includes(marker)).join(" and ");
  const [from, to] = [only(before.cacheMarkers, after.cacheMarkers), only(after.cacheMarkers, before.cacheMarkers)];
  if (from && to) return [`A cache marker moved from ${from} to ${to}.`];
  if (from || to) return [from ? `A cache marker has left ${from}.` : `A cache marker is new on ${to}.`];
  return [`The first ${percent(sharedEnds(before.raw, after.raw)[0], after.raw.length)} of the body is unchanged.`];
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

function changesOf(hunk: Hunk<Message>, find: string): Change[] {
  if ("same" in hunk) {
    const summary = [h("b", "", "same"), h("span", "line faint", count(hunk.same.length, "message"))];
    return [{ kind: "same", make: () => disclosure("preamble", summary, () => folded(hunk.same, (message) => card(message, { find }))) }];
  }
  const [removed, added] = [[...hunk.removed], [...hunk.added]];
  const edits: Change[] = [];
  while (removed[0] && added[0] && removed[0].role === added[0].role) {
    const make = edited(removed[0], added[0], find);
    if (!make) break;
    edits.push({ kind: "edited", make });
    removed.shift();
    added.shift();
  }
  const as = (kind: Change["kind"]) => (message: Message) => ({ kind, make: () => card(message, { edge: kind, find }) });
  return [...edits, ...removed.map(as("removed")), ...added.map(as("added"))];
}

/** Shows one message as an edit of another, if they have a line or much of their ends in common. */
function edited(before: Message, after: Message, find: string): (() => HTMLElement) | undefined {
  const [was, is] = [plainText(before), plainText(after)];
  const hunks = diff(was.split("\n"), is.split("\n"), (line) => line);
  const [start, end] = sharedEnds(was, is);
  const sharesLine = hunks.some((hunk) => "same" in hunk && hunk.same.join("").trim());
  if (was === is || !(sharesLine || start + end >= Math.min(was.length, is.length) / 3)) return undefined;
  const show = (hunk: Hunk<string>) => {
    if ("same" in hunk) return h("div", "text faint", abridged(hunk.same.join("\n")));
    const [removed, added] = [hunk.removed.join("\n"), hunk.added.join("\n")];
    const [head, tail] = sharedEnds(removed, added);
    const side = (element: "del" | "ins", text: string) => {
      const [lead, trail] = [text.slice(0, head), text.slice(text.length - tail)];
      const changed = h("strong", "", clipped(text.slice(head, text.length - tail), find));
      return h(element, "text", head > context && "…", lead.slice(-context), changed, trail.slice(0, context), tail > context && "…");
    };
    return h("div", "", hunk.removed.length > 0 && side("del", removed), hunk.added.length > 0 && side("ins", added));
  };
  return () => h("article", "message edited", h("header", "", h("b", "", after.role)), h("div", "content", ...folded(hunks, show)));
}

const abridged = (text: string) => (text.length > 3 * context ? `${text.slice(0, context)} … ${text.slice(-context)}` : text);
