import { diffView } from "./compare.js";
import { empty, fill, folded, form, h, later } from "./dom.js";
import { duration, moment, number } from "./format.js";
import { entryList } from "./messages.js";
import { promptView, rawView } from "./prompt.js";
import { go, link } from "./route.js";
import { summaryView } from "./summary.js";
export class Detail {
    reader;
    head = h("header", "head");
    tabs = h("nav", { class: "tabs", "aria-label": "Views" });
    find = h("input", {
        id: "find",
        type: "search",
        placeholder: "Did the model see…",
        "aria-label": "Find text",
        maxlength: 64,
    });
    body = h("div", { class: "body", tabindex: 0 });
    search = form({ role: "search" }, () => go(link({ find: this.find.value.trim() })), this.find, h("kbd", "", "/"));
    element = h("section", { class: "detail", "aria-label": "Detail" }, this.head, h("div", "toolbar", this.tabs, this.search), this.body);
    shown = { key: "", find: "" };
    constructor(reader) {
        this.reader = reader;
        this.find.addEventListener("input", () => this.find.value === "" && go(link({ find: "" })));
    }
    show(row, call, route) {
        const tabs = this.tabsOf(row, call, route);
        const tab = tabs.find((t) => t.name === route.tab) ?? tabs[0];
        fill(this.head, ...heading(row, tab?.name === "summary" ? undefined : call, route));
        fill(this.tabs, ...tabs.map((t) => h("a", { href: link({ tab: t.name }), "data-focus": t.name, "aria-current": t === tab && "page" }, t.label)));
        if (route.find !== this.shown.find)
            this.find.value = route.find;
        const key = JSON.stringify([row.id, tab?.name, tab?.key, route.find]);
        if (key !== this.shown.key)
            fill(this.body, tab?.content() ?? empty(row.title, row.subtitle)).scrollTop = 0;
        this.shown = { key, find: route.find };
    }
    tabsOf({ compaction, entries }, call, { find, against }) {
        const { reader } = this;
        const tabs = [];
        const add = (name, label, key, load) => tabs.push({ name, label, key, content: () => later(load) });
        if (compaction)
            add("summary", "Summary", [], () => summaryView(reader, compaction, find));
        if (call) {
            add("prompt", "Prompt", [call.id, call.usage], () => promptView(reader, call, find));
            add("diff", "Diff", [call.id, against], () => diffView(reader, call, against, find));
            add("raw", "Raw", [call.id], () => rawView(reader, call, find));
        }
        if (entries)
            add("messages", "Messages", [entries], async () => [h("div", "messages", entryList(reader, entries.last, entries.count, find))]);
        return tabs;
    }
}
function heading(row, call, route) {
    const { compaction } = row;
    const about = compaction
        ? `${number(compaction.tokensBefore)} → ${number(compaction.tokensAfter)} tokens, by ${compaction.engine}`
        : row.title;
    const chip = (step) => {
        const content = [step.name, !step.untimed && h("span", "figure", step.ms === undefined ? "…" : duration(step.ms))];
        const attributes = { class: `step ${step.tone ?? ""}`, title: step.hint };
        if (!step.call)
            return h("span", attributes, ...content);
        const tab = ["diff", "raw"].includes(route.tab) ? route.tab : "prompt";
        const href = link({ row: row.id, call: step.call.id, tab, against: "" });
        return h("a", { ...attributes, href, "data-focus": step.call.id, "aria-current": step.call === call && "true" }, ...content);
    };
    return [
        h("div", "title", row.name !== "" && h("h2", "", row.name), h("span", "line", about), h("time", "faint", moment(row.time))),
        row.steps.length > 0 &&
            h("div", { class: "steps", role: "group", "aria-label": "Lifecycle calls" }, ...folded(row.steps, chip, 100, 100)),
        ...row.notices.map((notice) => h("p", `notice ${notice.tone}`, notice.text)),
    ];
}
