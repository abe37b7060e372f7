import { get, request } from "./api.js";
import { plainText, readBody } from "./body.js";
import { fill, folded, form, h, later, notice, table } from "./dom.js";
import { count, number, percent } from "./format.js";
import { card } from "./messages.js";
import { go, link, route } from "./route.js";
import { scoreTable, shadowView } from "./scores.js";
import { Slot } from "./slot.js";
export class WhatIf {
    reader;
    engine = h("select", { name: "engine" });
    size = h("input", { name: "size", type: "number", min: 256, placeholder: "as recorded" });
    find = h("input", { name: "find", type: "search", placeholder: "optional" });
    outcome = h("div");
    prompts = h("div");
    shown = { outcome: new Slot(), prompts: new Slot() };
    element;
    constructor(reader, signal) {
        this.reader = reader;
        const submit = () => go(link({ engine: this.engine.value, size: this.size.value, find: this.find.value, step: "" }));
        const choices = form("choices", submit, h("label", "", "Engine", this.engine), h("label", "", "Window, in tokens", this.size), h("label", "", "Text to find", this.find), h("button", { class: "primary" }, "Compare"));
        const about = h("p", "faint", "The session is played again with its recorded replies. Nothing is changed, and no model is called.");
        this.element = h("div", "whatif", choices, about, this.outcome, this.prompts, shadowView(reader.key, signal));
        signal.addEventListener("abort", () => Object.values(this.shown).map((slot) => slot.clear()));
        void get("engines", { signal }).then(({ data }) => this.offer(data.filter((engine) => engine.state === "ready")), () => { });
    }
    draw(now) {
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
    offer(engines) {
        const asked = route().engine;
        fill(this.engine, ...engines.map(({ id }) => h("option", { value: id }, id)));
        this.engine.value = asked || ((engines.find((engine) => !engine.selected) ?? engines[0])?.id ?? "");
    }
    async rerun({ engine, size }, more, signal) {
        const body = { engine, contextWindow: Number(size), ...more };
        return (await request(`${this.reader.path}/what-if`, { signal, body })).json();
    }
    async sideBySide(now, signal) {
        const { find } = now;
        const rerun = await this.rerun(now, { step: now.step || "latest", find }, signal);
        const step = rerun.steps.find((s) => nameOf(s) === now.step) ?? rerun.steps.at(-1);
        if (!step)
            return [];
        const path = `${this.reader.path}/prompts/${step.prompt}`;
        const [raw, account] = await Promise.all([
            step.prompt && request(path, { signal }).then((response) => response.text()),
            step.prompt && find && this.reader.account(step.prompt, find),
        ]);
        const [before, after] = [readBody(raw || "{}").conversation, readBody(rerun.body ?? "{}").conversation];
        const side = (title, tokens, verdict, own, other, edge) => {
            const shared = new Set(other.map(plainText));
            const cards = folded(own, (message) => card(message, { edge: shared.has(plainText(message)) ? "" : edge, find }), 4, 4);
            const heading = h("h3", "", title, h("span", "faint", ` ${count(tokens, "token")}`));
            return h("section", { "aria-label": title }, heading, verdict, h("div", "messages", ...cards));
        };
        const verdictOf = (of) => find !== "" && of && notice(of.seen ? "good" : "warn", of.verdict);
        const noPrompt = !step.prompt && notice("", "The log has no prompt for this step.");
        return [
            h("h2", now.step ? "target" : "", `Turn ${number(step.turn)}, step ${number(step.step)}`),
            h("div", "pair", side("As it was sent", step.recorded.tokens, noPrompt || verdictOf(account), before, after, "removed"), side(`With ${rerun.engine}`, step.rerun.tokens, verdictOf(rerun.sources), after, step.prompt ? before : after, "added")),
        ];
    }
}
const nameOf = ({ turn, step }) => `${turn}.${step}`;
function overview({ engine, totals, steps, error }) {
    const differing = steps.filter((step) => step.differences || step.refused);
    const row = (step) => {
        const change = step.refused ? "refused" : `${number(step.recorded.tokens)} → ${number(step.rerun.tokens)}`;
        const title = step.refused ?? step.notes?.join("\n");
        const attributes = { class: `step ${step.refused ? "bad" : ""}`, href: link({ step: nameOf(step) }), title };
        return h("a", attributes, `Turn ${nameOf(step)}`, h("span", "figure", change));
    };
    const sizes = (name, { tokens, reusable }) => [h("b", "", name), number(tokens), percent(reusable, tokens)];
    const { recorded, rerun } = totals.scores;
    return [
        error && notice("bad", `The rerun stopped: ${error}`),
        ...(recorded.steps > 0
            ? scoreTable("Both runs", { "As it was sent": recorded, [`With ${engine}`]: rerun })
            : table("Both runs", ["Run", "Tokens", "Cacheable"], [sizes("The history as it stood", totals.recorded), sizes(`With ${engine}`, totals.rerun)])),
        totals.placeholders > 0 && notice("", `Placeholders stand for ${count(totals.placeholders, "answer")} that no model gave.`),
        h("h2", "", `${number(differing.length)} of ${count(totals.steps, "step")} differ`),
        h("div", "steps", ...folded(differing, row, 12, 4)),
    ];
}
