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

/** Replaces an element's children. The focus stays on the link with the same data-focus. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-focus");
  element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
  if (focused) element.querySelector<HTMLElement>(`[data-focus="${CSS.escape(focused)}"]`)?.focus();
  return element;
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

export const reason = (error: unknown) => (error instanceof Error ? error.message : String(error));

export const problem = (error: unknown) => h("p", { class: "notice bad", role: "alert" }, reason(error));

/** Stands in for content that is on its way. If that fails, it says why and offers to try again. */
export function later(load: () => Promise<Child[]>): HTMLElement {
  const element = h("div", "stack");
  const attempt = async () => {
    fill(element, h("p", "loading", "Loading…"));
    try {
      fill(element, ...(await load()));
    } catch (error) {
      fill(element, problem(error), button("more", "Try again", attempt));
    }
  };
  void attempt();
  return element;
}

/** Renders the two ends of a long list, and its middle on request. */
export function folded<T>(items: T[], render: (item: T) => Node, head = 12, tail = 40): Node[] {
  const step = 100;
  const hidden = items.slice(head, Math.max(head, items.length - tail));
  if (hidden.length < 10) return items.map(render);
  const label = () => `Show ${hidden.length > step ? `${step} of ` : ""}${hidden.length.toLocaleString("en")} more`;
  const gap = button("more", label(), () => {
    gap.before(...hidden.splice(0, step).map(render));
    gap.textContent = label();
    if (hidden.length === 0) gap.remove();
  });
  return [...items.slice(0, head).map(render), gap, ...items.slice(items.length - tail).map(render)];
}

/** Splits text at each occurrence of find, whatever its case, and marks those. */
export function marked(text: string, find: string): Child[] {
  const mostPieces = 2001;
  const pieces = find ? text.split(new RegExp(`(${find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i")) : [text];
  const first = pieces.slice(0, mostPieces).map((piece, i) => (i % 2 ? h("mark", "", piece) : piece));
  return [...first, pieces.slice(mostPieces).join("")];
}

/** Shows the start of a long text, and four times as much at each request. */
export function clipped(text: string, find = "", length = 1500): HTMLElement {
  const element = h("div", "text");
  const show = (shown: number) => {
    const rest = text.length - shown;
    const more = rest > 0 && button("link", `${rest.toLocaleString("en")} more characters`, () => show(shown * 4));
    fill(element, ...marked(text.slice(0, shown), find), more && "… ", more);
  };
  show(length);
  return element;
}

export function save(name: string, content: Blob): void {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
