const names = [
    "view",
    "tenant",
    "session",
    "row",
    "call",
    "tab",
    "against",
    "at",
    "entry",
    "count",
    "find",
    "engine",
    "size",
    "step",
];
export const unnamedTenant = " ";
export function route() {
    const params = new URLSearchParams(location.hash.slice(1));
    return Object.fromEntries(names.map((name) => [name, params.get(name) ?? ""]));
}
export function link(changes) {
    const next = { ...route(), ...changes };
    const params = new URLSearchParams(names.filter((name) => next[name]).map((name) => [name, next[name]]));
    return `#${params.toString().replaceAll("%2F", "/")}`;
}
export const noDetail = { against: "", at: "", entry: "", count: "" };
export function toRow(row, call = "", changes = {}) {
    const { tab } = route();
    return link({ view: "", row, call, tab: tab === "source" ? "" : tab, ...noDetail, ...changes });
}
export const toCompaction = (row) => toRow(row, "", { tab: "" });
export const toSession = (session, changes = {}) => toRow("", "", { session, tab: "", find: "", engine: "", size: "", step: "", ...changes });
export function go(address) {
    location.hash = address;
}
export function slide(address) {
    location.replace(address);
}
