export const number = (n) => n.toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const short = (n) => compact.format(n).replace("K", "k");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${Math.floor((100 * part) / Math.max(1, whole))}%`;
export function duration(ms) {
    if (ms <= 0)
        return "<1 ms";
    if (ms < 10)
        return `${Number(ms.toFixed(ms < 1 ? 2 : 1))} ms`;
    if (ms < 1000)
        return `${Math.round(ms)} ms`;
    return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${number(Math.round(ms / 60_000))} min`;
}
export function bytes(n) {
    const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
    return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
export function ago(time) {
    const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
    if (minutes < 60)
        return minutes < 1 ? "just now" : `${minutes} min ago`;
    return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}
export const dateTime = (ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.!?]$/.test(text) ? "" : "."}`;
export const places = (position, n) => n === 1 ? `Message ${number(position + 1)}` : `Messages ${number(position + 1)}–${number(position + n)}`;
export const parts = [
    ["system", "System"],
    ["tools", "Tools"],
    ["summary", "Summary"],
    ["history", "History"],
    ["additions", "Engine additions"],
    ["turn", "Current turn"],
];
export const total = (tokens) => parts.reduce((sum, [part]) => sum + (tokens[part] ?? 0), 0);
