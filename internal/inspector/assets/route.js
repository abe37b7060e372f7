const names = ["view", "tenant", "session", "row", "call", "tab", "against", "find"];
export function route() {
    const params = new URLSearchParams(location.hash.slice(1));
    return Object.fromEntries(names.map((name) => [name, params.get(name) ?? ""]));
}
export function link(changes) {
    const next = { ...route(), ...changes };
    const params = new URLSearchParams(names.filter((name) => next[name]).map((name) => [name, next[name]]));
    return `#${params.toString().replaceAll("%2F", "/")}`;
}
export const toRow = (row, call = "") => link({ row, call, against: "" });
export const toSession = (session) => link({ view: "", session, row: "", call: "", tab: "", against: "", find: "" });
export function go(address) {
    location.hash = address;
}
