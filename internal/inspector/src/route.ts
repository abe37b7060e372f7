// All that the page shows is named in the address's hash, so any view can be linked to.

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
] as const;

/**
 * A value that is left out is the empty string. `at` is the index of one of the prompt's messages, and
 * `entry` and `count` are a stretch of the transcript. `engine`, `size` and `step` are a what-if's.
 */
export type Route = Record<(typeof names)[number], string>;

/** An address without a tenant means the token's own, so the tenant with no name needs one there. No real name is blank. */
export const unnamedTenant = " ";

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

/** What names something within one tab of one call. */
export const noDetail = { against: "", at: "", entry: "", count: "" };

export function toRow(row: string, call = "", changes: Partial<Route> = {}): string {
  const { tab } = route();
  return link({ view: "", row, call, tab: tab === "source" ? "" : tab, ...noDetail, ...changes });
}

export const toCompaction = (row: string) => toRow(row, "", { tab: "" });

export const toSession = (session: string, changes: Partial<Route> = {}) =>
  toRow("", "", { session, tab: "", find: "", engine: "", size: "", step: "", ...changes });

export function go(address: string): void {
  location.hash = address;
}

/** Goes there without a step in the browser's history. */
export function slide(address: string): void {
  location.replace(address);
}
