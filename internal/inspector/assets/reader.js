import { get, query, request, sessionPath } from "./api.js";
import { readBody } from "./body.js";
import { Story } from "./story.js";
const keptAnswers = 8;
export class Reader {
    signal;
    story = new Story();
    path;
    answers = new Map();
    constructor(key, signal) {
        this.signal = signal;
        this.path = sessionPath(key);
    }
    body(call) {
        const asChat = call.plan.api !== undefined || call.plan.renderer.startsWith("responses/");
        return this.request(call, asChat ? "?format=openai" : "");
    }
    request(call, format = "") {
        return this.once(`prompts/${call.id}${format}`, async (response) => readBody(await response.text()));
    }
    async sources(call, find) {
        return call.plan.purpose ? undefined : this.once(`prompts/${call.id}/sources${query({ find })}`, (response) => response.json());
    }
    entries(last, count, cursor = "") {
        return get(`${this.path}/entries${query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) })}`, this.signal);
    }
    async settled() {
        await Promise.allSettled([...this.answers.values()].map(({ answer }) => answer));
    }
    once(path, read) {
        const kept = this.answers.get(path);
        const work = kept?.work ?? new AbortController();
        const answer = kept?.answer ?? request(`${this.path}/${path}`, AbortSignal.any([this.signal, work.signal])).then(read);
        this.answers.delete(path);
        this.answers.set(path, { answer, work });
        answer.catch(() => work.signal.aborted || this.answers.delete(path));
        for (const [oldPath, old] of [...this.answers].slice(0, -keptAnswers)) {
            old.work.abort();
            this.answers.delete(oldPath);
        }
        return answer;
    }
}
