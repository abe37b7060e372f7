import { get, query, request, sessionPath } from "./api.js";
import { readBody, readMessage } from "./body.js";
import { Story } from "./story.js";
const keptAnswers = 12;
export class Reader {
    key;
    signal;
    story = new Story();
    path;
    answers = new Map();
    constructor(key, signal) {
        this.key = key;
        this.signal = signal;
        this.path = sessionPath(key);
    }
    async prompt(moment, call) {
        const purpose = call ? call.plan.purpose : "host";
        const [account, body] = await Promise.all([
            !purpose || purpose === "host" ? this.once(`prompts/${moment}/sources?messages=true`, json) : undefined,
            call && purpose !== "host" ? this.request(call, call.plan.renderer.startsWith("text/") ? "?format=openai" : "") : undefined,
        ]);
        const addition = account?.addition ? [readMessage({ role: "system", content: account.addition })] : [];
        return {
            preamble: body?.preamble ?? addition,
            conversation: account?.sent.map(sentMessage) ?? body?.conversation ?? [],
            account,
            body,
        };
    }
    request(call, format = "") {
        return this.once(`prompts/${call.id}${format}`, async (response) => readBody(await response.text()));
    }
    account(moment, find) {
        return get(`${this.path}/prompts/${moment}/sources${query({ find })}`, { signal: this.signal });
    }
    entries(last, count, cursor = "") {
        const params = query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) });
        return get(`${this.path}/entries${params}`, { signal: this.signal });
    }
    async settled() {
        await Promise.allSettled([...this.answers.values()].map(({ answer }) => answer));
    }
    once(path, read) {
        const kept = this.answers.get(path);
        const work = kept?.work ?? new AbortController();
        const answer = kept?.answer ?? request(`${this.path}/${path}`, { signal: AbortSignal.any([this.signal, work.signal]) }).then(read);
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
const json = (response) => response.json();
function sentMessage({ message, withheld = [] }) {
    const blocks = message?.content;
    return readMessage(Array.isArray(blocks) ? { ...message, content: blocks.filter((_, i) => !withheld.includes(i)) } : message);
}
