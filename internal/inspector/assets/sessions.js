import { get, poll, query } from "./api.js";
import { fill, form, h, problem, tag } from "./dom.js";
import { ago, count, number } from "./format.js";
import { List } from "./list.js";
import { go, route, toSession } from "./route.js";
const mostSessions = 20_000;
const tones = { running: "good", waiting: "warn", damaged: "bad", needsUpgrade: "warn" };
export const stateTag = ({ state }) => state !== "idle" && tag(state, tones[state]);
export class Sidebar {
    filter = h("input", { type: "search", placeholder: "Filter, or open a key", "aria-label": "Filter sessions" });
    list = new List("Sessions", line, (session) => go(toSession(session.key)));
    status = h("footer", "faint");
    element = h("aside", "sidebar", form("", () => this.open(), this.filter), this.list.element, this.status);
    sessions;
    constructor(signal, changed) {
        this.filter.addEventListener("input", () => this.draw());
        void poll(signal, async () => {
            try {
                await this.read(signal);
                changed();
            }
            catch (error) {
                fill(this.status, problem(error));
            }
        });
    }
    draw() {
        const shown = this.matching();
        const { session } = route();
        this.list.show(shown, shown.findIndex((s) => s.key === session));
    }
    matching() {
        const wanted = this.filter.value.toLowerCase();
        return (this.sessions ?? []).filter((session) => session.key.toLowerCase().includes(wanted));
    }
    open() {
        const [only, other] = this.matching();
        go(toSession(only && !other ? only.key : this.filter.value));
    }
    async read(signal) {
        const all = [];
        let cursor = "";
        do {
            const page = await get(`sessions${query({ limit: "5000", cursor })}`, signal);
            all.push(...page.data);
            cursor = page.next;
        } while (cursor && all.length < mostSessions);
        this.sessions = all.reverse().sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt));
        fill(this.status, cursor ? `The oldest ${number(all.length)} sessions. Open others by key.` : count(all.length, "session"));
    }
}
function line(session) {
    return h("div", "row pair", h("span", "line", session.key), h("span", "", stateTag(session)), h("span", "line faint", count(session.messages, "message")), h("span", "faint", ago(session.updatedAt)));
}
