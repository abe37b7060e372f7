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
        return this.once(`prompts/${call.id}`, async (response) => readBody(await response.text()));
    }
    async sources(call, find) {
        return call.plan.purpose ? undefined : this.once(`prompts/${call.id}/sources${query({ find })}`, (response) => response.json());
    }
    entries(last, count, cursor = "") {
        return get(`${this.path}/entries${query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) })}`, this.signal);
    }
    once(path, read) {
        const answer = this.answers.get(path) ?? request(`${this.path}/${path}`, this.signal).then(read);
        this.answers.delete(path);
        this.answers.set(path, answer);
        answer.catch(() => this.answers.delete(path));
        for (const old of [...this.answers.keys()].slice(0, -keptAnswers))
            this.answers.delete(old);
        return answer;
    }
}
