import { type Child, disclosure, folded, h, notice } from "./dom.js";
import { count, dateTime, duration, number, short, total } from "./format.js";
import { type Route, toRow, toSession } from "./route.js";
import type { Call, Row, Step } from "./rows.js";

/** What a row is, the calls that it had, and what deserves notice. */
export function heading(rows: Row[], row: Row, call: Call | undefined, route: Route): Child[] {
  const { compaction, child } = row;
  const about = compaction
    ? `${number(compaction.tokensBefore)} → ${number(compaction.tokensAfter)} tokens, by ${compaction.engine}`
    : row.title;
  const neighbour = (step: number, label: string, sign: string) => {
    const other = rows[rows.indexOf(row) + step];
    return other ? h("a", { href: toRow(other.id), "aria-label": label, title: label, "data-focus": label }, sign) : h("span", "", sign);
  };
  const notices = row.notices.map(({ tone, text }) => (tone ? notice(tone, text) : h("p", "remark", text)));
  const gravest = ["bad", "warn"].find((tone) => row.notices.some((n) => n.tone === tone));
  const labels = [...new Set(row.notices.map(({ label }) => label))].filter(Boolean).join(", ");
  return [
    h(
      "div",
      "title",
      h("a", { class: "back", href: toRow("", "", { find: "" }) }, "‹ Timeline"),
      row.name !== "" && h("h2", "", row.name),
      h("span", { class: "line", title: about }, about !== row.name && about),
      h("time", "faint", dateTime(row.time)),
      h("span", "neighbours", neighbour(-1, "Previous row", "↑"), neighbour(1, "Next row", "↓")),
    ),
    child !== undefined && h("p", "", h("a", { href: toSession(child) }, "Open its session")),
    row.steps.length > 0 && h("div", { class: "steps", role: "group", "aria-label": "Lifecycle calls" }, ...steps(row, call, route)),
    ...(notices.length > 2
      ? [disclosure(`notices ${gravest ?? ""}`, [`${count(notices.length, "note")}: ${labels}`], () => notices)]
      : notices),
  ];
}

/** An agent's turn can have hundreds of calls. Each gets a number to choose it by, and all other steps are added up by name. */
function steps(row: Row, chosen: Call | undefined, route: Route): Child[] {
  const tab = ["diff", "raw"].includes(route.tab) ? route.tab : "prompt";
  const chip = (call: Call) => {
    const { name, hint, tone = "" } = call.step;
    const isChosen = call === chosen;
    const label = isChosen || row.calls.length <= 3 ? [`${name} ${number(call.ordinal)}`, time([call.step])] : [number(call.ordinal)];
    const title = `${hint}, with ${short(total(call.plan.tokens))} tokens`;
    const href = toRow(row.id, call.id, { tab });
    const attributes = {
      class: `step ${call.plan.purpose ?? ""} ${tone}`,
      title,
      href,
      "data-focus": call.id,
      "aria-current": isChosen && "true",
    };
    return h("a", attributes, ...label);
  };
  const at = chosen ? row.calls.indexOf(chosen) : row.calls.length;
  const others = new Map<string, Step[]>();
  for (const step of row.steps.filter((s) => !s.call)) others.set(step.name, [...(others.get(step.name) ?? []), step]);
  const sums = [...others].map(([name, all]) => {
    const attributes = { class: `step ${all.find((step) => step.tone)?.tone ?? ""}`, title: all[0]?.hint };
    return h("span", attributes, all.length > 1 ? `${name} ×${number(all.length)}` : name, time(all));
  });
  return [...folded(row.calls.slice(0, at), chip, 2, 6), ...folded(row.calls.slice(at), chip, 7, 2), ...sums];
}

function time(steps: Step[]): Child {
  if (steps.every((step) => step.untimed)) return false;
  const isRunning = steps.some((step) => step.ms === undefined);
  return h("span", "figure", isRunning ? "…" : duration(steps.reduce((sum, step) => sum + (step.ms ?? 0), 0)));
}
