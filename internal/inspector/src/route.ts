// All that the page shows is named in the address's hash, so any view can be linked to.

const names = ["view", "tenant", "session", "row", "call", "tab", "against", "find"] as const;

/** A value that is left out is the empty string. */
export type Route = Record<(typeof names)[number], string>;

export function route(): Route {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(names.map((name) => [name, params.get(name) ?? ""])) as Route;
}

/** Returns the address of the current view with some changes. */
export function link(changes: Partial<Route>): string {
  const next = { ...route(), ...changes };
  const params = new URLSearchParams(names.filter((name) => next[name]).map((name) => [name, next[name]]));
  return `#${params.toString().replaceAll("%2F", "/")}`;
}

export const toRow = (row: string, call = "") => link({ row, call, against: "" });

export const toSession = (session: string) => link({ view: "", session, row: "", call: "", tab: "", against: "", find: "" });

export function go(address: string): void {
  location.hash = address;
}
