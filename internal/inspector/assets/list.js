import { h } from "./dom.js";
const rowPixels = 52;
const spareRows = 6;
export class List {
    name;
    render;
    choose;
    element;
    sheet = h("div", "sheet");
    items = [];
    selected = -1;
    constructor(name, render, choose) {
        this.name = name;
        this.render = render;
        this.choose = choose;
        this.element = h("div", { class: "list", role: "listbox", tabindex: 0, "aria-label": name }, this.sheet);
        this.element.addEventListener("scroll", () => this.draw());
        this.element.addEventListener("keydown", (event) => this.press(event));
        this.sheet.addEventListener("click", (event) => this.pick(Math.floor(event.offsetY / rowPixels)));
        new ResizeObserver(() => this.draw()).observe(this.element);
    }
    show(items, selected) {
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
    pick(index) {
        const item = this.items[Math.max(0, Math.min(this.items.length - 1, index))];
        if (item)
            this.choose(item);
    }
    press(event) {
        const all = this.items.length;
        const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: 10, PageUp: -10, End: all, Home: -all }[event.key];
        if (step === undefined || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        this.pick(this.selected + step);
    }
    draw() {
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
