import { type Body, type Message, plainText, roleName } from "./body.js";
import { button, type Child, clipped, folded, h, marked, problem, save, tag } from "./dom.js";
import { edges, explain, type Subject, wasSent } from "./fates.js";
import { bytes, count, number, parts, percent, places, total } from "./format.js";
import { card, disclosure, entryList } from "./messages.js";
import type { Reader } from "./reader.js";
import type { Call } from "./rows.js";
import type { Stretch } from "./types.js";

/** Shows a prompt's messages, with why each is there, and what the transcript had that it lacks. */
export async function promptView(reader: Reader, call: Call, find: string): Promise<Child[]> {
  const [body, sources] = await Promise.all([reader.body(call), reader.sources(call, find).catch(problem)]);
  const subject = sources && !(sources instanceof Node) ? { story: reader.story, call, sources } : undefined;
  const cards = conversation(reader, body, subject, find);
  return [
    sources instanceof Node && sources,
    find !== "" && verdict(body, subject, find),
    breakdown(call),
    h("div", "messages", ...body.preamble.map((message) => preamble(message, find)), ...folded(cards, (make) => make())),
  ];
}

export async function rawView(reader: Reader, call: Call, find: string): Promise<Child[]> {
  const { raw } = await reader.request(call);
  const file = new Blob([raw]);
  return [
    h(
      "p",
      "bar-line",
      `The request body as it was sent: ${bytes(file.size)}`,
      button("", "Download", () => save(`prompt-${call.id}.txt`, file)),
    ),
    h("div", "raw code", clipped(raw, find, 50_000)),
  ];
}

function breakdown({ plan, usage, ordinal }: Call): HTMLElement {
  const held = plan.thread?.held ? ` · its thread held ${count(plan.thread.held, "message")}` : "";
  const author = plan.purpose === "side" ? "a side call of the client's" : `engine ${plan.engine}`;
  const size = total(plan.tokens);
  const used = parts.filter(([part]) => plan.tokens[part]);
  const meter = used.map(([part]) => {
    const piece = h("i", `part-${part}`);
    piece.style.width = `${(100 * (plan.tokens[part] ?? 0)) / Math.max(size, plan.budget ?? 0)}%`;
    return piece;
  });
  const ofBudget = plan.budget ? `, ${percent(size, plan.budget)} of the budget` : "";
  const reported = usage?.input ? ` · the model counted ${number(usage.input)}` : "";
  return h(
    "section",
    { class: "breakdown", "aria-label": "Tokens by part" },
    h(
      "p",
      "bar-line",
      h("span", "", h("b", "", count(size, "token")), ofBudget),
      h("span", "faint", `call ${ordinal} · ${author} · model ${plan.model}${reported}${held}`),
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
  const line = plainText(message).slice(0, 400).replace(/\s+/g, " ");
  return disclosure(`preamble ${edge}`, [h("b", "", message.role), h("span", "faint line", line)], () => [card(message, { find })]);
}

/** Returns a maker for each card, with the gaps in their places. */
function conversation(reader: Reader, body: Body, subject: Subject | undefined, find: string): (() => Node)[] {
  if (!subject) return body.conversation.map((message) => () => card(message, { find }));
  const gaps = [...subject.sources.omitted];
  const gapsBefore = (position: number) => {
    const end = gaps.findIndex((gap) => (gap.position ?? 0) >= position);
    return gaps.splice(0, end < 0 ? gaps.length : end).map((gap) => () => omission(reader, gap, subject, find));
  };
  // Some APIs merge or split messages, and then there is no telling which is which.
  const { sent } = subject.sources;
  if (sent.length !== body.conversation.length) return [...gapsBefore(Infinity), ...conversation(reader, body, undefined, find)];
  const cards = body.conversation.flatMap((message, i) => {
    const source = sent[i] as Stretch;
    const isPlain = source.fate === "history" || source.fate === "turn";
    const make = () =>
      card(message, {
        edge: wasSent(source.fate) ? edges[source.fate] : "",
        place: source.position,
        tokens: source.tokens,
        note: !isPlain && h("span", "", ...explain(source, subject)),
        find,
      });
    return [...gapsBefore(source.position ?? (source.fate === "summary" && gaps[0]?.fate === "summarised" ? 1 : 0)), make];
  });
  return [...cards, ...gapsBefore(Infinity)];
}

function omission(reader: Reader, gap: Stretch, subject: Subject, find: string): HTMLElement {
  const words = h("span", "line", `${places(gap.position ?? 0, gap.count)}: `, ...explain(gap, subject));
  const summary = [h("b", "", "not sent"), words, h("span", { class: "faint figure", title: "Tokens" }, number(gap.tokens))];
  return disclosure("omission", summary, () => [entryList(reader, gap.last ?? "", gap.count, find)]);
}

/** Answers whether the model saw some text, and what became of each message that has it. */
function verdict(body: Body, subject: Subject | undefined, find: string): HTMLElement {
  const wanted = find.toLowerCase();
  const seen = [...body.preamble, ...body.conversation].filter((message) => plainText(message).toLowerCase().includes(wanted)).length;
  const { matches = [], matched = 0 } = subject?.sources ?? {};
  const headline = seen > 0 ? `The model saw “${find}” in ${count(seen, "message")}.` : `The model did not see “${find}”.`;
  const rest = matched > 0 ? `The session had it in ${count(matched, "message")}:` : seen === 0 && subject && "No message had it by then.";
  const line = (match: Stretch) =>
    h(
      "li",
      "",
      h(
        "p",
        "",
        tag(wasSent(match.fate) ? "sent" : "not sent", wasSent(match.fate) ? "good" : "warn"),
        ` ${places(match.position ?? 0, 1)} (${roleName(match.role ?? "")}): `,
        ...(subject ? explain(match, subject) : []),
      ),
      h("q", "", ...marked(match.preview ?? "", find)),
    );
  return h(
    "section",
    { class: `verdict ${seen > 0 ? "good" : "warn"}`, role: "status" },
    h("p", "", h("b", "", headline), " ", rest),
    h("ul", "", ...folded(matches, line, 4, 0)),
    matched > matches.length && h("p", "faint", `Only the first ${matches.length} are listed.`),
  );
}
