// The measure of `pipeline eval`, for two engines side by side.

import { get, poll, query } from "./api.js";
import { type Child, fill, h, notice, table } from "./dom.js";
import { count, number } from "./format.js";
import type { Score, ShadowReport, Share } from "./types.js";

const share = ({ share }: Share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);

export function scoreTable(title: string, scores: Record<string, Score>): Child[] {
  const rows = Object.entries(scores).map(([name, s]) => [
    h("b", "", name),
    ...[s.cost, s.names, s.lines, s.userMessages].map(share),
    number(Math.round(s.promptTokens / Math.max(1, s.steps - s.refused))),
    number(s.summaryCalls),
  ]);
  return [
    ...table(title, ["Run", "Cost", "Names", "Lines", "User messages", "Mean tokens", "Summary calls"], rows),
    h(
      "p",
      "faint",
      "Cost is a share of sending everything. The next three say how often the prompt held what the step used, and the user's words.",
    ),
  ];
}

export function shadowTable({ engine, sessions, failed, waiting, serving, shadow, data }: ShadowReport): Child[] {
  if (engine === "") return [];
  const failure = data.find((session) => session.failure)?.failure;
  return [
    ...scoreTable("The shadow engine", { Serving: serving, [`${engine}, as shadow`]: shadow }),
    h("p", "faint", `${count(serving.steps, "step")} of ${count(sessions, "session")}${waiting > 0 ? ", and it is catching up" : ""}.`),
    failure !== undefined && notice("warn", `It failed in ${count(failed, "session")}: ${failure}`),
  ];
}

/** One session's, kept up to date until the signal. It is empty while there is no shadow. */
export function shadowView(key: string, signal: AbortSignal): HTMLElement {
  const element = h("div");
  void poll(signal, async () => {
    const fresh = h("div", "", ...(await get<ShadowReport>(`shadow${query({ key })}`, { signal }).then(shadowTable, () => [])));
    if (fresh.textContent !== element.textContent) fill(element, ...fresh.children);
  });
  return element;
}
