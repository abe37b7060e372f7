import { h } from "./dom.js";
const rowPixels = 52;
const spareRows = 6;
export class List {
    rows;
    element;
    sheet = h("div", "sheet");
    items = [];
    selected = "";
    cursor = "";
    constructor(rows) {
        this.rows = rows;
        this.element = h("div", { class: "list", role: "listbox", tabindex: 0, "aria-label": rows.name }, this.sheet);
        this.element.addEventListener("scroll", () => this.draw());
        this.element.addEventListener("keydown", (event) => this.press(event));
        this.sheet.addEventListener("click", (event) => this.open(Math.floor(event.offsetY / rowPixels)));
        let height = 0;
        new ResizeObserver(() => {
            if (height === 0)
                this.reveal();
            height = this.element.clientHeight;
            this.draw();
        }).observe(this.element);
    }
    get isScrolled() {
        return this.element.scrollTop > 0;
    }
    show(items, selected) {
        const { scrollTop } = this.element;
        const top = this.isScrolled ? this.items[Math.floor(scrollTop / rowPixels)] : undefined;
        this.items = items;
        this.sheet.style.height = `${items.length * rowPixels}px`;
        const index = top ? this.indexOf(this.rows.idOf(top)) : -1;
        if (index >= 0 && index !== Math.floor(scrollTop / rowPixels))
            this.element.scrollTop = index * rowPixels + (scrollTop % rowPixels);
        const id = selected ? this.rows.idOf(selected) : "";
        if (id !== this.selected) {
            this.selected = id;
            this.cursor = id || this.cursor;
            if (id)
                this.reveal();
        }
        this.draw();
    }
    enter() {
        this.element.focus();
        this.move(0);
    }
    indexOf(id) {
        return this.items.findIndex((item) => this.rows.idOf(item) === id);
    }
    reveal() {
        const top = Math.max(0, this.indexOf(this.cursor)) * rowPixels;
        this.element.scrollTop = Math.min(top, Math.max(this.element.scrollTop, top + rowPixels - this.element.clientHeight));
    }
    open(index) {
        const item = this.items[index];
        if (item)
            this.rows.open(item);
    }
    move(index) {
        const item = this.items[Math.max(0, Math.min(this.items.length - 1, index))];
        if (!item)
            return;
        this.cursor = this.rows.idOf(item);
        this.reveal();
        this.draw();
        this.rows.visit?.(item);
    }
    press(event) {
        if (event.ctrlKey || event.metaKey || event.altKey)
            return;
        const [all, at] = [this.items.length, this.indexOf(this.cursor)];
        if (event.key === "Enter")
            this.open(at);
        const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10, End: all, Home: -all }[event.key];
        if (step === undefined)
            return;
        event.preventDefault();
        this.move(at + step);
    }
    draw() {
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
            if (row.classList.toggle("cursor", id === this.cursor))
                this.element.setAttribute("aria-activedescendant", row.id);
            return row;
        });
        this.sheet.replaceChildren(...rows);
    }
}
