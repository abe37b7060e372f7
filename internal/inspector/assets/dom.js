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
    const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-focus");
    element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
    if (focused)
        element.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus();
    return element;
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
export const reason = (error) => (error instanceof Error ? error.message : String(error));
export const problem = (error) => h("p", { class: "notice bad", role: "alert" }, reason(error));
export function later(load) {
    const element = h("div", "stack");
    const attempt = async () => {
        fill(element, h("p", "loading", "Loading…"));
        try {
            fill(element, ...(await load()));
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
    if (hidden.length < 10)
        return items.map(render);
    const label = () => `Show ${hidden.length > step ? `${step} of ` : ""}${hidden.length.toLocaleString("en")} more`;
    const gap = button("more", label(), () => {
        gap.before(...hidden.splice(0, step).map(render));
        gap.textContent = label();
        if (hidden.length === 0)
            gap.remove();
    });
    return [...items.slice(0, head).map(render), gap, ...items.slice(items.length - tail).map(render)];
}
export function marked(text, find) {
    const mostPieces = 2001;
    const pieces = find ? text.split(new RegExp(`(${find.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i")) : [text];
    const first = pieces.slice(0, mostPieces).map((piece, i) => (i % 2 ? h("mark", "", piece) : piece));
    return [...first, pieces.slice(mostPieces).join("")];
}
export function clipped(text, find = "", length = 1500) {
    const element = h("div", "text");
    const show = (shown) => {
        const rest = text.length - shown;
        const more = rest > 0 && button("link", `${rest.toLocaleString("en")} more characters`, () => show(shown * 4));
        fill(element, ...marked(text.slice(0, shown), find), more && "… ", more);
    };
    show(length);
    return element;
}
export function save(name, content) {
    const url = URL.createObjectURL(content);
    h("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
