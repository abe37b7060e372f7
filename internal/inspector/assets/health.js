import { get, poll, refusedWith } from "./api.js";
import { fill, h, problem, tag } from "./dom.js";
import { ago, bytes, number } from "./format.js";
const tones = { ready: "good", quarantined: "bad", offline: "warn" };
export function healthView(signal) {
    const element = h("div", "health", h("p", "loading", "Loading…"));
    void poll(signal, async () => {
        const sections = await Promise.all([
            get("admin/status", signal).then(deployment, (error) => [
                h("h2", "", "Nodes"),
                refusedWith(403, error) ? h("p", "notice", "Nodes, streams and the engines' errors need an admin token.") : problem(error),
            ]),
            get("engines", signal).then(engines, (error) => [problem(error)]),
        ]);
        const fresh = h("div", "", ...sections.flat());
        if (fresh.textContent !== element.textContent)
            fill(element, ...fresh.children);
    });
    return element;
}
function table(title, columns, rows) {
    const head = h("thead", "", h("tr", "", ...columns.map((column) => h("th", "", column))));
    const body = h("tbody", "", ...rows.map((cells) => h("tr", "", ...cells.map((cell) => h("td", "", cell)))));
    return [h("h2", "", title), h("div", "table", h("table", { "aria-label": title }, head, body))];
}
const failure = (q) => `${q.engine} failed in ${q.operation}: ${q.cause}`;
function engines({ data }) {
    const rows = data.map((e) => {
        const elsewhere = Object.entries(e.quarantinedElsewhere ?? {}).map(([node, q]) => `On ${node}, ${failure(q)}`);
        return [
            h("span", "", h("b", "", e.id), " ", e.selected && tag("selected")),
            tag(e.state, tones[e.state]),
            [e.name, e.version].filter(Boolean).join(" "),
            e.source,
            number(e.workers),
            [e.quarantine && failure(e.quarantine), ...elsewhere, e.note].filter(Boolean).join("\n"),
        ];
    });
    return table("Engines", ["Engine", "State", "Name", "Source", "Workers", "Notes"], rows);
}
function finding(f) {
    const place = f.key ? `The session ${f.key}` : (f.subject ?? f.node);
    const text = `${place ? `${place}: ` : ""}${f.problem}. ${f.remedy}`;
    return h("p", `notice ${f.unready ? "bad" : "warn"}`, h("b", "", f.kind), " ", text);
}
function verdict({ ok, findings, omitted }) {
    return [
        h("h2", "", "Findings"),
        ok && h("p", "notice good", "Nothing is wrong."),
        ...findings.map(finding),
        omitted !== undefined && h("p", "notice", `And ${number(omitted)} more.`),
    ];
}
function deployment(status) {
    const { nodes, streams } = status;
    const nodeRows = nodes.map((n, i) => [
        h("span", "", h("b", "", n.name), " ", i === 0 && tag("this one")),
        n.ready ? tag("up", "good") : tag(n.error ? "silent" : "not ready", "bad"),
        ago(n.started),
        number(n.projectionLag),
        [n.error, ...(n.quarantines ?? []).map(failure)].filter(Boolean).join("\n"),
    ]);
    const streamRows = streams.map((s) => [
        h("b", "", s.name),
        s.error ? tag("failing", "bad") : s.behind?.length ? tag("behind", "warn") : tag("current", "good"),
        ...(s.error ? ["", "", ""] : [number(s.records), bytes(s.bytes), `${s.replicas}${s.leader ? `, led by ${s.leader}` : ""}`]),
        s.error ?? s.behind?.map((node) => `${node} is offline or catching up`).join("\n"),
    ]);
    return [
        ...verdict(status),
        ...table("Nodes", ["Node", "State", "Started", "Projection lag", "Notes"], nodeRows),
        ...table("Streams", ["Stream", "State", "Records", "Size", "Replicas", "Notes"], streamRows),
    ];
}
