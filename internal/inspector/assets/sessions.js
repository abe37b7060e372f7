import { get, poll, query, quickMs, refusedWith } from "./api.js";
import { fill, form, h, problem, tag } from "./dom.js";
import { inFamilies } from "./families.js";
import { ago, count, number } from "./format.js";
import { List } from "./list.js";
import { go, route, toSession } from "./route.js";
const mostSessions = 20_000;
const tones = { running: "good", waiting: "", damaged: "bad", needsUpgrade: "warn" };
export const stateTag = ({ state }) => state !== "idle" && tag(state, tones[state]);
export function keyLabel(key) {
    const [characters, kept] = [[...key], 8];
    const part = (className, some) => h("span", className, some.join(""));
    return h("span", { class: "session-key", title: key }, part("line", characters.slice(0, -kept)), part("", characters.slice(-kept)));
}
export class Sidebar {
    filter = h("input", { type: "search", placeholder: "Filter by title, key or client", "aria-label": "Filter sessions" });
    list = new List({
        name: "Sessions",
        idOf: ({ session }) => session.key,
        render: line,
        open: ({ session }) => go(toSession(session.key)),
    });
    status = h("footer", { class: "faint", role: "status" });
    element = h("aside", "sidebar", form("", () => this.open(), this.filter), this.list.element, this.status);
    sessions;
    isWhole = true;
    failure;
    ranks = new Map();
    constructor(signal, changed) {
        this.filter.addEventListener("input", () => {
            this.list.element.scrollTop = 0;
            this.draw();
        });
        this.filter.addEventListener("keydown", (event) => {
            if (event.key !== "ArrowDown")
                return;
            event.preventDefault();
            this.list.enter();
        });
        void poll(signal, async () => {
            this.failure = await this.read(signal).catch((error) => error);
            if (!signal.aborted)
                changed();
        });
    }
    draw() {
        const shown = this.matching();
        const { session } = route();
        const fresh = h("div", "", ...this.describe(shown.length));
        if (fresh.textContent !== this.status.textContent)
            fill(this.status, ...fresh.childNodes);
        this.list.show(shown, shown.find((member) => member.session.key === session));
    }
    describe(shown) {
        const all = this.sessions?.length ?? 0;
        if (this.failure) {
            const own = refusedWith(403, this.failure) && h("a", { href: toSession("", { tenant: "" }) }, "Show this token's own sessions");
            return [problem(this.failure), own];
        }
        if (!this.isWhole) {
            const other = this.filter.value !== "" && h("a", { href: toSession(this.filter.value) }, `Open the key “${this.filter.value}”`);
            return [`Only the oldest ${number(all)} are listed. `, other || "Type any other's key."];
        }
        return [
            this.sessions && (shown === all ? count(all, "session") : shown ? `${number(shown)} of ${number(all)} match` : "No session matches"),
        ];
    }
    matching() {
        const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
        const matches = ({ key, title = "", client = "" }) => words.every((word) => `${key} ${title} ${client}`.toLowerCase().includes(word));
        return inFamilies((this.sessions ?? []).filter(matches), (session) => this.ranks.get(session.sessionId) ?? 0);
    }
    open() {
        const wanted = this.sessions?.find((session) => session.key === this.filter.value) ?? this.matching()[0]?.session;
        if (wanted)
            go(toSession(wanted.key));
    }
    async read(signal) {
        const all = [];
        let cursor = "";
        do {
            const page = await get(`sessions${query({ limit: "5000", cursor })}`, { signal, patienceMs: quickMs });
            all.push(...page.data);
            cursor = page.next;
        } while (cursor && all.length < mostSessions);
        [this.sessions, this.isWhole] = [all, cursor === ""];
        const isHeld = this.list.isScrolled || this.list.element.matches(":hover");
        if (!isHeld)
            this.ranks.clear();
        for (const { sessionId, activeAt, parentKey } of all) {
            if (!this.ranks.has(sessionId))
                this.ranks.set(sessionId, isHeld && parentKey ? 0 : Date.parse(activeAt));
        }
    }
}
function line({ session, depth }) {
    const { key, title, client } = session;
    const name = client && key.startsWith(`${client}/`) ? undefined : client;
    return h("div", `row entry depth-${Math.min(depth, 3)}`, h("div", "", title ? h("span", "line", title) : keyLabel(key), stateTag(session)), h("div", "faint", title ? keyLabel(key) : h("span", "line", count(session.messages, "message")), name && h("span", "line client", name), h("time", "", ago(session.activeAt))));
}
