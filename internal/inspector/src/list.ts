import { h } from "./dom.js";

const rowPixels = 52;
const spareRows = 6;

interface Rows<T> {
  name: string;
  idOf: (item: T) => string;
  render: (item: T) => HTMLElement;
  /** For a click, or Enter. */
  open: (item: T) => void;
  /** For each item that the keys move to. */
  visit?: (item: T) => void;
}

/** A list box that keeps only the rows in sight in the document, however many it has. */
export class List<T> {
  readonly element: HTMLElement;
  private readonly sheet = h("div", "sheet");
  private items: T[] = [];
  /** Rows are remembered by their ids, since others come and go above them. The cursor is where the keys are. */
  private selected = "";
  private cursor = "";

  constructor(private readonly rows: Rows<T>) {
    this.element = h("div", { class: "list", role: "listbox", tabindex: 0, "aria-label": rows.name }, this.sheet);
    this.element.addEventListener("scroll", () => this.draw());
    this.element.addEventListener("keydown", (event) => this.press(event));
    // A live update may replace a row in the middle of a click, so rows take no pointer events.
    this.sheet.addEventListener("click", (event) => this.open(Math.floor(event.offsetY / rowPixels)));
    let height = 0;
    new ResizeObserver(() => {
      if (height === 0) this.reveal(); // a hidden list cannot scroll
      height = this.element.clientHeight;
      this.draw();
    }).observe(this.element);
  }

  get isScrolled(): boolean {
    return this.element.scrollTop > 0;
  }

  /** Shows items. What is in sight stays there, unless another item has been selected. */
  show(items: T[], selected: T | undefined): void {
    const { scrollTop } = this.element;
    const top = this.isScrolled ? this.items[Math.floor(scrollTop / rowPixels)] : undefined;
    this.items = items;
    this.sheet.style.height = `${items.length * rowPixels}px`;
    const index = top ? this.indexOf(this.rows.idOf(top)) : -1;
    if (index >= 0 && index !== Math.floor(scrollTop / rowPixels)) this.element.scrollTop = index * rowPixels + (scrollTop % rowPixels);
    const id = selected ? this.rows.idOf(selected) : "";
    if (id !== this.selected) {
      this.selected = id;
      this.cursor = id || this.cursor;
      if (id) this.reveal();
    }
    this.draw();
  }

  /** Takes the focus, with the cursor on the first row. */
  enter(): void {
    this.element.focus();
    this.move(0);
  }

  private indexOf(id: string): number {
    return this.items.findIndex((item) => this.rows.idOf(item) === id);
  }

  private reveal(): void {
    const top = Math.max(0, this.indexOf(this.cursor)) * rowPixels;
    this.element.scrollTop = Math.min(top, Math.max(this.element.scrollTop, top + rowPixels - this.element.clientHeight));
  }

  private open(index: number): void {
    const item = this.items[index];
    if (item) this.rows.open(item);
  }

  private move(index: number): void {
    const item = this.items[Math.max(0, Math.min(this.items.length - 1, index))];
    if (!item) return;
    this.cursor = this.rows.idOf(item);
    this.reveal();
    this.draw();
    this.rows.visit?.(item);
  }

  private press(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [all, at] = [this.items.length, this.indexOf(this.cursor)];
    if (event.key === "Enter") this.open(at);
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10, End: all, Home: -all }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    this.move(at + step);
  }

  private draw(): void {
    const first = Math.max(0, Math.floor(this.element.scrollTop / rowPixels) - spareRows);
    const end = first + Math.ceil(this.element.clientHeight / rowPixels) + 2 * spareRows;
    this.element.removeAttribute("aria-activedescendant");
    const rows = this.items.slice(first, end).map((item, i) => {
      const [row, id, index] = [this.rows.render(item), this.rows.idOf(item), first + i];
      row.id = `${this.rows.name}-${index}`;
      row.role = "option";
      row.ariaSelected = String(id === this.selected);
      row.ariaPosInSet = String(index + 1);
      row.ariaSetSize = String(this.items.length);
      row.style.top = `${index * rowPixels}px`;
      row.style.height = `${rowPixels}px`;
      if (row.classList.toggle("cursor", id === this.cursor)) this.element.setAttribute("aria-activedescendant", row.id);
      return row;
    });
    this.sheet.replaceChildren(...rows);
  }
}
