import { type Message, plainText } from "./body.js";
import { button, type Child, copyButton, disclosure, folded, h, notice, save } from "./dom.js";
import { bytes, count, number, parts, percent, places, total } from "./format.js";
import { Links } from "./links.js";
import { card, entryList } from "./messages.js";
import type { Prompt, Reader } from "./reader.js";
import type { Route } from "./route.js";
import type { Call, Row } from "./rows.js";
import { clipped } from "./text.js";
import type { Stretch } from "./types.js";

/** The part of the prompt that a sent message counts under, where that is not the history. */
const edges: Record<string, string> = { turn: "part-turn", summary: "part-summary", made: "part-additions" };

const bases = {
  prompt: "",
  host: "A host called the model itself. This is what it was given, and then its own turn if it has committed one.",
  context: "The log has no prompt here. This is the context as it stood afterwards.",
};

type Maker = () => HTMLElement;

/** Shows a prompt's messages, with why each is there, and what the transcript had that it lacks. */
export async function promptView(reader: Reader, moment: string, row: Row, call: Call | undefined, { find, at }: Route): Promise<Child[]> {
  const prompt = await reader.prompt(moment, call);
  const { account } = prompt;
  const target = at === "" ? -1 : Number(at);
  const plain = prompt.conversation.map((message) => [() => card(message, { find })]);
  const groups = account
    ? conversation(reader, prompt, new Links(reader.story, account, { row: row.id, call: call?.id ?? "" }), find, target)
    : plain;
  const show = (some: Maker[][], head: number, tail: number) => folded(some.flat(), (make) => make(), head, tail);
  const cards = groups[target] ? [...show(groups.slice(0, target), 4, 3), ...show(groups.slice(target), 12, 12)] : show(groups, 8, 30);
  return [
    account && account.basis !== "prompt" && notice("", bases[account.basis]),
    call && breakdown(call),
    h("div", "messages", ...prompt.preamble.map((message) => preamble(message, find)), ...cards),
  ];
}

export async function rawView(reader: Reader, call: Call, find: string): Promise<Child[]> {
  const { raw } = await reader.request(call);
  const file = new Blob([raw]);
  return [
    h(
      "div",
      "bar-line",
      h("p", "", `The request body as it was sent: ${bytes(file.size)}. `, h("span", "faint", "Prompt ", h("code", "id", call.id))),
      h(
        "div",
        "buttons",
        copyButton(raw),
        button("", "Download", () => save(`prompt-${call.id}.json`, file)),
      ),
    ),
    h("div", "raw code", clipped(raw, find, 50_000)),
  ];
}

function breakdown({ plan, usage }: Call): HTMLElement {
  const size = total(plan.tokens);
  const used = parts.filter(([part]) => plan.tokens[part]);
  const meter = used.map(([part]) => {
    const piece = h("i", `part-${part}`);
    piece.style.width = `${(100 * (plan.tokens[part] ?? 0)) / Math.max(size, plan.budget ?? 0)}%`;
    return piece;
  });
  const facts = [
    plan.purpose === "side" ? "a side call of the client's" : `engine ${plan.engine}`,
    plan.model && `model ${plan.model}`,
    usage?.input && `the model counted ${number(usage.input)}`,
    plan.thread?.held && `its thread held ${count(plan.thread.held, "message")}`,
  ];
  return h(
    "section",
    { class: "breakdown", "aria-label": "Tokens by part" },
    h(
      "p",
      "bar-line",
      h("span", "", h("b", "", count(size, "token")), plan.budget ? `, ${percent(size, plan.budget)} of the budget` : ""),
      h("span", "faint", facts.filter(Boolean).join(" · ")),
    ),
    h("div", "meter", ...meter),
    h(
      "p",
      "keys",
      ...used.map(([part, label]) => h("span", "key", h("i", `part-${part}`), label, h("b", "", number(plan.tokens[part] ?? 0)))),
    ),
  );
}

function preamble(message: Message, find: string): HTMLElement {
  const edge = message.role === "tools" || message.role === "settings" ? "part-tools" : "part-system";
  const gist = message.role === "tools" ? message.pieces.map((piece) => piece.label).join(", ") : plainText(message);
  const line = h("span", "faint line", gist.slice(0, 400).replace(/\s+/g, " "));
  return disclosure(`preamble ${edge}`, [h("b", "", message.role), line], () => [card(message, { find })]);
}

/** Returns, for each message, a maker for its card and for the gaps that come before it. The last also has those after it. */
function conversation(reader: Reader, { conversation, account }: Prompt, links: Links, find: string, target: number): Maker[][] {
  // An excerpt stands in its entry's place and links to it, so it leaves no gap.
  const gaps = (account?.omitted ?? []).filter((gap) => gap.fate !== "excerpted");
  const gapsBefore = (position: number) => {
    const end = gaps.findIndex((gap) => (gap.position ?? 0) >= position);
    return gaps.splice(0, end < 0 ? gaps.length : end).map((gap) => () => omission(reader, gap, links, find));
  };
  const groups = conversation.map((message, i) => {
    const source = account?.sent[i] as Stretch;
    const edge = `${message.role === "system" ? "part-system" : (edges[source.fate] ?? "part-history")} ${i === target ? "target" : ""}`;
    const make = () => card(message, { edge, place: source.position, tokens: source.tokens, note: origin(source, links), find });
    const isFirstSummary = source.fate === "summary" && gaps[0]?.fate === "summarised";
    return [...gapsBefore(source.position ?? (isFirstSummary ? 1 : 0)), make];
  });
  return [...groups, gapsBefore(Infinity)];
}

/** Says where a message came from, unless it is simply the transcript's. */
function origin(source: Stretch, links: Links): Child {
  const { fate, from = [], withheld } = source;
  const origins = folded(from, (stretch) => h("p", "", links.source(stretch), `: ${stretch.why}`), 4, 0);
  const why = fate !== "history" && fate !== "turn" && from.length === 0 && h("p", "", ...links.why(source));
  const reasoning = withheld && h("p", "", "Its reasoning was not sent. ", source.last && links.source(source, "Show it"));
  return (why || reasoning || from.length > 0) && h("div", "", why, ...origins, reasoning);
}

function omission(reader: Reader, gap: Stretch, links: Links, find: string): HTMLElement {
  const words = h("span", "line", `${places(gap.position ?? 0, gap.count)}: `, ...links.why(gap));
  const size = h("span", { class: "faint figure", title: "Tokens" }, number(gap.tokens));
  const isPartial = gap.in !== undefined;
  return disclosure(`omission ${isPartial ? "partial" : ""}`, [h("b", "", isPartial ? "in part" : "not sent"), words, size], () => [
    entryList(reader, gap.last ?? "", gap.count, find),
  ]);
}
