// Every element of the page is made here, and a string only ever becomes a text node.

export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | false | undefined>;

function dress<E extends Element>(element: E, attributes: Attributes | string, children: Child[]): E {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== false && value !== undefined && value !== "") element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/** Makes an element. A string in place of the attributes is its class. */
export function h<K extends keyof HTMLElementTagNameMap>(tag: K, attributes: Attributes | string = "", ...children: Child[]) {
  return dress(document.createElement(tag), attributes, children);
}

export function svg<K extends keyof SVGElementTagNameMap>(tag: K, attributes: Attributes, ...children: Child[]) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces an element's children. If one had the focus, that goes to its successor with the same
 * data-focus, or else to the nearest pane, so that the keyboard keeps its place.
 */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
  if (focused && focused !== document.activeElement) {
    const successor = element.querySelector<HTMLElement>(`[data-focus="${CSS.escape(focused.getAttribute("data-focus") ?? "")}"]`);
    (successor ?? element.closest<HTMLElement>("[tabindex]"))?.focus({ preventScroll: true });
  }
  return element;
}

/** Makes child the only one, and leaves it alone if it is. */
export function place(parent: HTMLElement, child: HTMLElement): void {
  if (parent.firstChild !== child) fill(parent, child);
}

/** Puts nodes in the place of a button that has done its work, and the focus on the first of them. */
export function giveWay(pressed: HTMLElement, ...nodes: HTMLElement[]): void {
  pressed.replaceWith(...nodes);
  nodes[0]?.setAttribute("tabindex", "-1");
  nodes[0]?.focus({ preventScroll: true });
}

export function button(className: string, label: string, act: () => void): HTMLButtonElement {
  const element = h("button", { type: "button", class: className }, label);
  element.addEventListener("click", act);
  return element;
}

export function form(attributes: Attributes | string, submit: () => void, ...children: Child[]): HTMLFormElement {
  const element = h("form", attributes, ...children);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  return element;
}

export const tag = (text: string, tone = "") => h("span", `tag ${tone}`, text);

export const empty = (title: string, ...body: Child[]) => h("div", "empty", h("h2", "", title), h("p", "", ...body));

export const notice = (tone: string, ...body: Child[]) => h("p", `notice ${tone}`, ...body);

export const reason = (error: unknown) => (error instanceof Error ? error.message : String(error));

export const problem = (error: unknown) => h("p", { class: "notice bad", role: "alert" }, reason(error));

/** Stands in for content that is on its way, and then scrolls to its target, if it has one. A failure can be tried again. */
export function later(load: () => Promise<Child[]>): HTMLElement {
  const element = h("div", "stack");
  const attempt = async () => {
    fill(element, h("p", "loading", "Loading…"));
    try {
      fill(element, ...(await load()));
      element.querySelector(".target")?.scrollIntoView({ block: "start" });
      element.querySelector(".target mark")?.scrollIntoView({ block: "nearest" });
    } catch (error) {
      fill(element, problem(error), button("more", "Try again", attempt));
    }
  };
  void attempt();
  return element;
}

/** Renders the two ends of a long list, and its middle on request. */
export function folded<T>(items: T[], render: (item: T) => HTMLElement, head = 12, tail = 40): HTMLElement[] {
  const step = 100;
  const hidden = items.slice(head, Math.max(head, items.length - tail));
  if (hidden.length < 5) return items.map(render);
  const label = `Show ${hidden.length > step ? `${step} of ` : ""}${hidden.length.toLocaleString("en")} more`;
  const gap = button("more", label, () => giveWay(gap, ...folded(hidden, render, step, 0)));
  return [...items.slice(0, head).map(render), gap, ...items.slice(items.length - tail).map(render)];
}

/** A disclosure whose content is made when it is first opened. */
export function disclosure(className: string, summary: Child[], content: () => Node[]): HTMLElement {
  const element = h("details", className, h("summary", "", ...summary));
  element.addEventListener("toggle", () => element.append(...content()), { once: true });
  return element;
}

export function copyButton(text: string): HTMLButtonElement {
  const element = button("", "Copy", () => {
    // navigator.clipboard is missing from a page that another machine serves without TLS.
    const supply = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    element.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.removeEventListener("copy", supply);
    setTimeout(() => fill(element, "Copy"), 2000);
  });
  return element;
}

export function save(name: string, content: Blob): void {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** A narrow window stacks the cells, each with its column's name. */
export function table(title: string, columns: string[], rows: Child[][]): Child[] {
  const head = h("thead", "", h("tr", "", ...columns.map((column) => h("th", "", column))));
  const cell = (content: Child, i: number) => h("td", { "data-label": columns[i] }, content !== "" && content);
  const body = h("tbody", "", ...rows.map((cells) => h("tr", "", ...cells.map(cell))));
  return [h("h2", "", title), h("div", "table", h("table", { "aria-label": title }, head, body))];
}
