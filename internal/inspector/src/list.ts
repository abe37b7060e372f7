import { h } from "./dom.js";

const rowPixels = 52;
const spareRows = 6;

/** A list box that keeps only the rows in sight in the document, however many it has. */
export class List<T> {
  readonly element: HTMLElement;
  private readonly sheet = h("div", "sheet");
  private items: T[] = [];
  private selected = -1;

  constructor(
    private readonly name: string,
    private readonly render: (item: T) => HTMLElement,
    private readonly choose: (item: T) => void,
  ) {
    this.element = h("div", { class: "list", role: "listbox", tabindex: 0, "aria-label": name }, this.sheet);
    this.element.addEventListener("scroll", () => this.draw());
    this.element.addEventListener("keydown", (event) => this.press(event));
    // A live update may replace a row in the middle of a click, so rows take no pointer events.
    this.sheet.addEventListener("click", (event) => this.pick(Math.floor(event.offsetY / rowPixels)));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** Shows items, and scrolls to the selected one if that has changed. */
  show(items: T[], selected: number): void {
    const moved = selected >= 0 && selected !== this.selected;
    this.items = items;
    this.selected = selected;
    this.sheet.style.height = `${items.length * rowPixels}px`;
    if (moved) {
      const top = selected * rowPixels;
      this.element.scrollTop = Math.min(top, Math.max(this.element.scrollTop, top + rowPixels - this.element.clientHeight));
    }
    this.draw();
  }

  private pick(index: number): void {
    const item = this.items[Math.max(0, Math.min(this.items.length - 1, index))];
    if (item) this.choose(item);
  }

  private press(event: KeyboardEvent): void {
    const all = this.items.length;
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10, End: all, Home: -all }[event.key];
    if (step === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.pick(this.selected + step);
  }

  private draw(): void {
    const first = Math.max(0, Math.floor(this.element.scrollTop / rowPixels) - spareRows);
    const end = first + Math.ceil(this.element.clientHeight / rowPixels) + 2 * spareRows;
    const rows = this.items.slice(first, end).map((item, i) => {
      const row = this.render(item);
      const index = first + i;
      row.id = `${this.name}-${index}`;
      row.role = "option";
      row.ariaSelected = String(index === this.selected);
      row.ariaPosInSet = String(index + 1);
      row.ariaSetSize = String(this.items.length);
      row.style.top = `${index * rowPixels}px`;
      row.style.height = `${rowPixels}px`;
      return row;
    });
    this.sheet.replaceChildren(...rows);
    this.element.setAttribute("aria-activedescendant", `${this.name}-${this.selected}`);
  }
}
