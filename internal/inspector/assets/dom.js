function dress(element, attributes, children) {
    for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
        if (value !== false && value !== undefined && value !== "")
            element.setAttribute(name, String(value));
    }
    return fill(element, ...children);
}
export function h(tag, attributes = "", ...children) {
    return dress(document.createElement(tag), attributes, children);
}
export function svg(tag, attributes, ...children) {
    return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}
export function fill(element, ...children) {
    const focused = element.contains(document.activeElement) ? document.activeElement : null;
    element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
    if (focused && focused !== document.activeElement) {
        const successor = element.querySelector(`[data-focus="${CSS.escape(focused.getAttribute("data-focus") ?? "")}"]`);
        (successor ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
    }
    return element;
}
export function place(parent, child) {
    if (parent.firstChild !== child)
        fill(parent, child);
}
export function giveWay(pressed, ...nodes) {
    pressed.replaceWith(...nodes);
    nodes[0]?.setAttribute("tabindex", "-1");
    nodes[0]?.focus({ preventScroll: true });
}
export function button(className, label, act) {
    const element = h("button", { type: "button", class: className }, label);
    element.addEventListener("click", act);
    return element;
}
export function form(attributes, submit, ...children) {
    const element = h("form", attributes, ...children);
    element.addEventListener("submit", (event) => {
        event.preventDefault();
        submit();
    });
    return element;
}
export const tag = (text, tone = "") => h("span", `tag ${tone}`, text);
export const empty = (title, ...body) => h("div", "empty", h("h2", "", title), h("p", "", ...body));
export const notice = (tone, ...body) => h("p", `notice ${tone}`, ...body);
export const reason = (error) => (error instanceof Error ? error.message : String(error));
export const problem = (error) => h("p", { class: "notice bad", role: "alert" }, reason(error));
export function later(load) {
    const element = h("div", "stack");
    const attempt = async () => {
        fill(element, h("p", "loading", "Loading…"));
        try {
            fill(element, ...(await load()));
            element.querySelector(".target")?.scrollIntoView({ block: "start" });
            element.querySelector(".target mark")?.scrollIntoView({ block: "nearest" });
        }
        catch (error) {
            fill(element, problem(error), button("more", "Try again", attempt));
        }
    };
    void attempt();
    return element;
}
export function folded(items, render, head = 12, tail = 40) {
    const step = 100;
    const hidden = items.slice(head, Math.max(head, items.length - tail));
    if (hidden.length < 5)
        return items.map(render);
    const label = `Show ${hidden.length > step ? `${step} of ` : ""}${hidden.length.toLocaleString("en")} more`;
    const gap = button("more", label, () => giveWay(gap, ...folded(hidden, render, step, 0)));
    return [...items.slice(0, head).map(render), gap, ...items.slice(items.length - tail).map(render)];
}
export function disclosure(className, summary, content) {
    const element = h("details", className, h("summary", "", ...summary));
    element.addEventListener("toggle", () => element.append(...content()), { once: true });
    return element;
}
export function copyButton(text) {
    const element = button("", "Copy", () => {
        const supply = (event) => {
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
export function save(name, content) {
    const url = URL.createObjectURL(content);
    h("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
export function table(title, columns, rows) {
    const head = h("thead", "", h("tr", "", ...columns.map((column) => h("th", "", column))));
    const cell = (content, i) => h("td", { "data-label": columns[i] }, content !== "" && content);
    const body = h("tbody", "", ...rows.map((cells) => h("tr", "", ...cells.map(cell))));
    return [h("h2", "", title), h("div", "table", h("table", { "aria-label": title }, head, body))];
}
