import { diffView } from "./compare.js";
import { callCost } from "./cost.js";
import { type Child, empty, fill, form, h, later } from "./dom.js";
import { heading } from "./heading.js";
import { entryList } from "./messages.js";
import { promptView, rawView } from "./prompt.js";
import type { Reader } from "./reader.js";
import { go, link, noDetail, type Route, route, slide } from "./route.js";
import type { Call, Row } from "./rows.js";
import { summaryView } from "./summary.js";
import { verdictView } from "./verdict.js";

interface Tab {
  name: string;
  label: string;
  /** What the content depends on. A live update leaves it alone unless this changes. */
  key: unknown[];
  content: () => Node;
}

/** The call that a row is shown with, unless the address names another. */
export const mainCall = (row: Row) => row.calls.findLast((call) => !call.plan.purpose) ?? row.calls.at(-1);

/** The gateway's name for what a model was given. Unless its call is named, a host's turn stands for both the prompt and the turn. */
function momentOf(row: Row, call: Call | undefined, isNamed: boolean): string | undefined {
  return call && (isNamed || call.plan.purpose !== "host") ? call.id : (row.moment ?? call?.id);
}

/** The pane for one row of the timeline. */
export class Detail {
  private readonly head = h("header", "head");
  private readonly tabs = h("nav", { class: "tabs", "aria-label": "Views" });
  /** An input would drop the line breaks of what is pasted, and join its words. */
  private readonly find = h("textarea", {
    id: "find",
    rows: 1,
    placeholder: "Did the model see…",
    "aria-label": "Find text",
    spellcheck: "false",
  });
  private readonly search = form({ role: "search" }, () => this.submit(), this.find, h("kbd", "", "/"));
  private readonly answer = h("div", { class: "answer", role: "status" });
  private readonly body = h("div", { class: "body", tabindex: 0 });
  readonly element = h(
    "section",
    { class: "detail", "aria-label": "Detail", tabindex: -1 },
    this.head,
    h("div", "toolbar", this.tabs, this.search),
    this.answer,
    this.body,
  );
  private shown = { body: "", answer: "", find: "" };
  /** The row and the call that are shown, whether the address names them or follows the latest. */
  private subject = { row: "", call: "" };

  constructor(private readonly reader: Reader) {
    this.find.addEventListener("input", () => this.find.value === "" && slide(link({ find: "" })));
    this.find.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });
  }

  show(row: Row, call: Call | undefined, now: Route): void {
    const moment = momentOf(row, call, call?.id === now.call);
    this.subject = { row: row.id, call: call && moment === call.id && row.kind !== "compaction" ? call.id : now.call };
    const tabs = this.tabsOf(row, call, moment, now);
    const tab = tabs.find((t) => t.name === now.tab) ?? tabs[0];
    const isOfCall = tab?.name !== "summary";
    fill(this.head, ...heading(this.reader.story.rows, row, isOfCall ? call : undefined, now));
    const tabLink = ({ name, label }: Tab) => {
      const href = link(name === "source" ? {} : { ...noDetail, tab: name });
      return h("a", { href, "data-focus": name, "aria-current": name === tab?.name && "page" }, label);
    };
    fill(this.tabs, ...tabs.map(tabLink));
    if (now.find !== this.shown.find) this.find.value = now.find;
    this.shown.find = now.find;
    this.showAnswer(row, isOfCall ? moment : undefined, call, now.find);
    const key = JSON.stringify([row.id, tab?.name, tab?.key, now.find]);
    if (key !== this.shown.body) fill(this.body, tab?.content() ?? empty(row.title, row.subtitle)).scrollTop = 0;
    this.shown.body = key;
  }

  /** A search is of one prompt, so its address names that, and shows the same when the session has moved on. */
  private submit(): void {
    const { tab } = route();
    go(link({ ...this.subject, at: "", entry: "", count: "", tab: tab === "source" ? "" : tab, find: this.find.value.trim() }));
  }

  /** Where a row has no prompt of its own, the answer is for the first turn that it bears on. */
  private showAnswer(row: Row, own: string | undefined, call: Call | undefined, find: string): void {
    const { rows } = this.reader.story;
    const isTurn = (r: Row) => r.kind === "turn";
    const turn = own ? undefined : (rows.slice(rows.indexOf(row)).find(isTurn) ?? rows.findLast(isTurn));
    const first = turn?.calls.find((c) => !c.plan.purpose && c.time >= row.time) ?? (turn && mainCall(turn));
    const moment = own ?? (turn && momentOf(turn, first, false)) ?? "latest";
    const subject = turn ? { row: turn.id, call: moment === first?.id ? moment : "" } : this.subject;
    const key = JSON.stringify([moment, find, call?.step.tone]);
    if (key !== this.shown.answer) fill(this.answer, find !== "" && later(() => verdictView(this.reader, moment, subject, find)));
    this.shown.answer = key;
  }

  private tabsOf(row: Row, call: Call | undefined, moment: string | undefined, now: Route): Tab[] {
    const [{ reader }, { compaction, entries }, { find, entry }] = [this, row, now];
    const tabs: Tab[] = [];
    const add = (name: string, label: string, key: unknown[], load: () => Promise<Child[]>) =>
      tabs.push({ name, label, key, content: () => later(load) });
    const list = (last: string, count: number) => async () => [entryList(reader, last, count, find)];
    const addMessages = () => entries && add("messages", "Messages", [entries], list(entries.last, entries.count));
    if (compaction) add("summary", "Summary", [], () => summaryView(reader, compaction, find));
    if (!call) addMessages();
    if (moment) {
      const load = async () => (await Promise.all([call && callCost(reader, call.id), promptView(reader, moment, row, call, now)])).flat();
      add("prompt", call ? "Prompt" : "Context", [moment, call?.usage, now.at], load);
    }
    if (call) {
      add("diff", "Diff", [call.id, now.against], () => diffView(reader, call, now));
      if (call.plan.purpose !== "host") add("raw", "Raw", [call.id], () => rawView(reader, call, find));
      addMessages();
    }
    if (entry) add("source", "Source", [entry, now.count], list(entry, Number(now.count) || 1));
    return tabs;
  }
}
