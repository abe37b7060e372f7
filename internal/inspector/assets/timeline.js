import { Chart } from "./chart.js";
import { Detail, mainCall } from "./detail.js";
import { empty, fill, h, notice, tag } from "./dom.js";
import { count, duration, number, short, total } from "./format.js";
import { List } from "./list.js";
import { go, slide, toRow } from "./route.js";
const onePane = matchMedia("(max-width: 760px)");
const signs = { compaction: "◆", side: "↪", note: "•" };
export class Timeline {
    reader;
    element = h("div", "overview");
    chart = new Chart();
    unknown = h("div", { class: "trouble", role: "alert" });
    latest = h("a", "", "Follow the latest");
    list = new List({
        name: "Timeline",
        idOf: (row) => row.id,
        render: (row) => this.line(row),
        open: (row) => go(toRow(row.id)),
        visit: (row) => onePane.matches || slide(toRow(row.id)),
    });
    detail;
    constructor(reader) {
        this.reader = reader;
        this.detail = new Detail(reader);
    }
    draw(wanted) {
        const { story } = this.reader;
        const named = story.rows.find((r) => r.id === wanted.row) ?? story.calls.find((c) => c.id === wanted.call)?.row;
        const row = named ?? story.rows.findLast((r) => r.kind === "turn") ?? story.rows.at(-1);
        if (!row)
            return void fill(this.element, empty("No turns yet", "They will appear here as they happen."));
        const call = row.calls.find((c) => c.id === wanted.call) ?? mainCall(row);
        if (!this.element.contains(this.detail.element)) {
            const header = h("header", "", h("h2", "", "Timeline"), this.latest);
            const panes = h("div", "panes", h("section", "timeline", header, this.list.element), this.detail.element);
            fill(this.element, this.unknown, this.chart.element, panes);
        }
        const missing = wanted.row && !named ? "row" : wanted.call && wanted.call !== call?.id ? "call" : "";
        fill(this.unknown, missing !== "" && notice("warn", `This session has no such ${missing} as the link names, so this is the latest.`));
        this.element.classList.toggle("opened", [wanted.row, wanted.call, wanted.find].some(Boolean));
        this.latest.href = toRow("");
        this.latest.hidden = wanted.row === "";
        this.chart.show(story, row, call);
        this.list.show(story.rows, row);
        this.detail.show(row, call, wanted);
    }
    line(row) {
        const { compaction, kind } = row;
        const plan = mainCall(row)?.plan;
        const size = compaction ? `${short(compaction.tokensBefore)} → ${short(compaction.tokensAfter)}` : plan && short(total(plan.tokens));
        const labels = new Map(row.notices.filter(({ label }) => label).map(({ label, tone }) => [label, tone]));
        if (row.steps.some((step) => step.name.startsWith("lease")))
            labels.set("lease", "");
        if (this.reader.story.isOpen(row))
            labels.set("open", "good");
        const tones = ["bad", "warn", "good", ""];
        const tags = [...labels].sort(([, a], [, b]) => tones.indexOf(a) - tones.indexOf(b)).slice(0, 2);
        const spent = row.steps.reduce((sum, step) => sum + (step.name.startsWith("lease") ? 0 : (step.ms ?? 0)), 0);
        const calls = row.calls.length > 1 && kind === "turn" ? `${number(row.calls.length)} calls · ` : "";
        const extent = row.calls.length > 0 ? `${calls}${duration(spent)}` : row.entries && count(row.entries.count, "message");
        const untitled = plan?.purpose === "host" && !row.entries ? "Given to the host" : "(no user text)";
        const part = (className, left, right) => h("div", className, h("span", "line", ...left), h("span", "figure", right));
        return h("div", `row ${kind}`, h("span", "ordinal figure", kind === "turn" ? number(row.ordinal ?? 0) : signs[kind]), part("", [row.title || untitled], size), part("faint", [...tags.map(([label, tone]) => tag(label, tone)), row.subtitle], extent));
    }
}
