import { type Child, fill, h, svg } from "./dom.js";
import { number, parts, short, total } from "./format.js";
import { go, toCompaction, toRow } from "./route.js";
import type { Call, Point, Row } from "./rows.js";
import type { Story } from "./story.js";

const height = 112;
const margin = { top: 20, right: 16, bottom: 6, left: 52 };
const narrowestBar = 5;
const widestBar = 48;

/** One bar stands for several points where there is no room for all, and shows the largest. */
interface Bar {
  peak: Point;
  points: Point[];
}

/** The size of each prompt by part, against its budget. */
export class Chart {
  private readonly plot = h("div", "plot");
  private readonly legend = h("figcaption");
  readonly element = h("figure", "chart", this.legend, this.plot);
  private draw = () => {};

  constructor() {
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  show(story: Story, row: Row | undefined, call: Call | undefined): void {
    this.element.hidden = story.points.length === 0;
    fill(this.legend, ...legend(story));
    this.draw = () => void fill(this.plot, picture(story, this.plot.clientWidth, row, call));
    this.draw();
  }
}

/** A budget far above every prompt would flatten the bars, so it is named and not drawn. */
function scaleOf({ points }: Story) {
  const largest = points.reduce((most, point) => Math.max(most, total(point.tokens)), 1);
  const budget = points.reduce((most, point) => Math.max(most, point.call?.plan.budget ?? 0), 0);
  return { largest, budget, inScale: budget <= largest * 4 };
}

/** It has keys only for what the chart shows. */
function legend(story: Story): Child[] {
  const key = (className: string, label: string) => h("span", "key", h("i", className), label);
  const { budget, inScale } = scaleOf(story);
  return [
    h("h2", "", "Context size"),
    ...parts.map(([part, label]) => story.points.some((point) => point.tokens[part]) && key(`part-${part}`, label)),
    story.compactions.length > 0 && key("cut", "Compaction"),
    budget > 0 && (inScale ? key("budget", "Budget") : h("span", "key", `↑ Budget ${short(budget)}`)),
  ];
}

function group(points: Point[], most: number): Bar[] {
  const size = Math.ceil(points.length / Math.max(1, most));
  return Array.from({ length: Math.ceil(points.length / size) || 0 }, (_, i) => {
    const some = points.slice(i * size, (i + 1) * size);
    return { points: some, peak: some.reduce((a, b) => (total(b.tokens) > total(a.tokens) ? b : a)) };
  });
}

function picture(story: Story, width: number, row: Row | undefined, call: Call | undefined): SVGElement {
  const right = Math.max(width - margin.right, margin.left + narrowestBar);
  const bars = group(story.points, Math.floor((right - margin.left) / narrowestBar));
  const pitch = Math.min(widestBar, (right - margin.left) / Math.max(1, bars.length));
  const budgets = bars.map((bar) => bar.peak.call?.plan.budget ?? 0);
  const { largest, budget, inScale } = scaleOf(story);
  const top = inScale ? Math.max(largest, budget) : largest;
  const x = (i: number) => margin.left + i * pitch;
  const y = (tokens: number) => height - margin.bottom - (tokens / top) * (height - margin.top - margin.bottom);

  const grid = [0, top / 2, top].flatMap((tokens) => [
    svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(tokens), y2: y(tokens) }),
    svg("text", { x: margin.left - 8, y: y(tokens) + 4, "text-anchor": "end" }, short(Math.round(tokens))),
  ]);
  const isChosen = (point: Point) => (call && point.call ? point.call === call : point.row === row);
  const line = budgets.map((b, i) => (b && inScale ? `${budgets[i - 1] ? "L" : "M"}${x(i)} ${y(b)}H${x(i + 1)}` : "")).join("");
  const cuts = [...bars.map((bar) => bar.points.findLast((point) => point.compaction)?.compaction), story.unplotted];
  return svg(
    "svg",
    {
      width,
      height,
      role: "img",
      "aria-label": `The largest context had ${number(largest)} tokens. Compactions: ${story.compactions.length}.`,
    },
    ...grid,
    ...bars.map((bar, i) => column(bar.peak, bar.points.some(isChosen), x(i), pitch, y)),
    svg("path", { class: "budget", d: line }),
    ...cuts.map((cut, i) => cut && marker(cut, x(i), cut === row)),
  );
}

function column(point: Point, chosen: boolean, left: number, pitch: number, y: (tokens: number) => number): SVGElement {
  const gap = Math.max(1, Math.round(pitch * 0.22));
  let below = 0;
  const pieces = parts.map(([part]) => {
    const tokens = point.tokens[part] ?? 0;
    below += tokens;
    return (
      tokens > 0 && svg("rect", { class: `part-${part}`, x: left + gap / 2, width: pitch - gap, y: y(below), height: y(0) - y(tokens) })
    );
  });
  const what = point.call ? `call ${point.call.ordinal}: ${number(below)} tokens` : `about ${number(below)} tokens of context after it`;
  const element = svg(
    "g",
    { class: chosen ? "bar chosen" : "bar" },
    svg("title", {}, `${point.row.name}, ${what}`),
    svg("rect", { class: "lane", x: left, width: pitch, y: margin.top - 4, height: height - margin.top + 4, rx: 2 }),
    ...pieces,
  );
  element.addEventListener("click", () => go(toRow(point.row.id, point.call?.id)));
  return element;
}

function marker(row: Row, x: number, chosen: boolean): SVGElement {
  const element = svg(
    "g",
    { class: chosen ? "cut chosen" : "cut" },
    svg("title", {}, row.name),
    svg("line", { x1: x, x2: x, y1: 10, y2: height - margin.bottom }),
    svg("path", { d: `M${x} 2l6 6-6 6-6-6z` }),
  );
  element.addEventListener("click", () => go(toCompaction(row.id)));
  return element;
}
