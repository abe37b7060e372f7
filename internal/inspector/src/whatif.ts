// What another engine or size would have made of a session, beside what the model was sent.

import { get, request } from "./api.js";
import { type Message, plainText, readBody } from "./body.js";
import { type Child, fill, folded, form, h, later, notice, table } from "./dom.js";
import { count, number, percent } from "./format.js";
import { card } from "./messages.js";
import type { Reader } from "./reader.js";
import { go, link, type Route, route } from "./route.js";
import { scoreTable, shadowView } from "./scores.js";
import { Slot } from "./slot.js";
import type { Engine, Page, Rerun, RerunStep } from "./types.js";

export class WhatIf {
  private readonly engine = h("select", { name: "engine" });
  private readonly size = h("input", { name: "size", type: "number", min: 256, placeholder: "as recorded" });
  private readonly find = h("input", { name: "find", type: "search", placeholder: "optional" });
  private readonly outcome = h("div");
  private readonly prompts = h("div");
  private readonly shown = { outcome: new Slot<void>(), prompts: new Slot<void>() };
  readonly element: HTMLElement;

  constructor(
    private readonly reader: Reader,
    signal: AbortSignal,
  ) {
    const submit = () => go(link({ engine: this.engine.value, size: this.size.value, find: this.find.value, step: "" }));
    const choices = form(
      "choices",
      submit,
      h("label", "", "Engine", this.engine),
      h("label", "", "Window, in tokens", this.size),
      h("label", "", "Text to find", this.find),
      h("button", { class: "primary" }, "Compare"),
    );
    const about = h("p", "faint", "The session is played again with its recorded replies. Nothing is changed, and no model is called.");
    this.element = h("div", "whatif", choices, about, this.outcome, this.prompts, shadowView(reader.key, signal));
    signal.addEventListener("abort", () => Object.values(this.shown).map((slot) => slot.clear()));
    void get<Page<Engine>>("engines", { signal }).then(
      ({ data }) => this.offer(data.filter((engine) => engine.state === "ready")),
      () => {}, // the banner says that the gateway is away
    );
  }

  draw(now: Route): void {
    const { engine, size, find, step } = now;
    this.shown.outcome.get([engine, size], (signal) => {
      [this.size.value, this.engine.value] = [size, engine || this.engine.value];
      fill(this.outcome, engine !== "" && later(async () => overview(await this.rerun(now, {}, signal))));
    });
    this.shown.prompts.get([engine, size, find, step], (signal) => {
      this.find.value = find;
      fill(this.prompts, engine !== "" && later(() => this.sideBySide(now, signal)));
    });
  }

  private offer(engines: Engine[]): void {
    const asked = route().engine;
    fill(this.engine, ...engines.map(({ id }) => h("option", { value: id }, id)));
    this.engine.value = asked || ((engines.find((engine) => !engine.selected) ?? engines[0])?.id ?? "");
  }

  private async rerun({ engine, size }: Route, more: object, signal: AbortSignal): Promise<Rerun> {
    const body = { engine, contextWindow: Number(size), ...more };
    return (await request(`${this.reader.path}/what-if`, { signal, body })).json();
  }

  private async sideBySide(now: Route, signal: AbortSignal): Promise<Child[]> {
    const { find } = now;
    const rerun = await this.rerun(now, { step: now.step || "latest", find }, signal);
    const step = rerun.steps.find((s) => nameOf(s) === now.step) ?? rerun.steps.at(-1);
    if (!step) return [];
    const path = `${this.reader.path}/prompts/${step.prompt}`;
    const [raw, account] = await Promise.all([
      step.prompt && request(path, { signal }).then((response) => response.text()),
      step.prompt && find && this.reader.account(step.prompt, find),
    ]);
    const [before, after] = [readBody(raw || "{}").conversation, readBody(rerun.body ?? "{}").conversation];
    const side = (title: string, tokens: number, verdict: Child, own: Message[], other: Message[], edge: string) => {
      const shared = new Set(other.map(plainText));
      const cards = folded(own, (message) => card(message, { edge: shared.has(plainText(message)) ? "" : edge, find }), 4, 4);
      const heading = h("h3", "", title, h("span", "faint", ` ${count(tokens, "token")}`));
      return h("section", { "aria-label": title }, heading, verdict, h("div", "messages", ...cards));
    };
    const verdictOf = (of: Rerun["sources"] | "" | undefined) => find !== "" && of && notice(of.seen ? "good" : "warn", of.verdict);
    const noPrompt = !step.prompt && notice("", "The log has no prompt for this step.");
    return [
      h("h2", now.step ? "target" : "", `Turn ${number(step.turn)}, step ${number(step.step)}`),
      h(
        "div",
        "pair",
        side("As it was sent", step.recorded.tokens, noPrompt || verdictOf(account), before, after, "removed"),
        side(`With ${rerun.engine}`, step.rerun.tokens, verdictOf(rerun.sources), after, step.prompt ? before : after, "added"),
      ),
    ];
  }
}

const nameOf = ({ turn, step }: RerunStep) => `${turn}.${step}`;

function overview({ engine, totals, steps, error }: Rerun): Child[] {
  const differing = steps.filter((step) => step.differences || step.refused);
  const row = (step: RerunStep) => {
    const change = step.refused ? "refused" : `${number(step.recorded.tokens)} → ${number(step.rerun.tokens)}`;
    const title = step.refused ?? step.notes?.join("\n");
    const attributes = { class: `step ${step.refused ? "bad" : ""}`, href: link({ step: nameOf(step) }), title };
    return h("a", attributes, `Turn ${nameOf(step)}`, h("span", "figure", change));
  };
  const sizes = (name: string, { tokens, reusable }: RerunStep["rerun"]) => [h("b", "", name), number(tokens), percent(reusable, tokens)];
  const { recorded, rerun } = totals.scores;
  return [
    error && notice("bad", `The rerun stopped: ${error}`),
    ...(recorded.steps > 0
      ? scoreTable("Both runs", { "As it was sent": recorded, [`With ${engine}`]: rerun })
      : table(
          "Both runs",
          ["Run", "Tokens", "Cacheable"],
          [sizes("The history as it stood", totals.recorded), sizes(`With ${engine}`, totals.rerun)],
        )),
    totals.placeholders > 0 && notice("", `Placeholders stand for ${count(totals.placeholders, "answer")} that no model gave.`),
    h("h2", "", `${number(differing.length)} of ${count(totals.steps, "step")} differ`),
    h("div", "steps", ...folded(differing, row, 12, 4)),
  ];
}
