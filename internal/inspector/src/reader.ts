import { get, query, request, sessionPath } from "./api.js";
import { type Body, readBody } from "./body.js";
import type { Call } from "./rows.js";
import { Story } from "./story.js";
import type { Entry, Page, Sources } from "./types.js";

const keptAnswers = 8;

/** Reads one session. A prompt never changes, so the latest few are kept. */
export class Reader {
  readonly story = new Story();
  readonly path: string;
  private readonly answers = new Map<string, Promise<unknown>>();

  constructor(
    key: string,
    private readonly signal: AbortSignal,
  ) {
    this.path = sessionPath(key);
  }

  body(call: Call): Promise<Body> {
    return this.once(`prompts/${call.id}`, async (response) => readBody(await response.text()));
  }

  /** Only a turn's prompt has sources. */
  async sources(call: Call, find: string): Promise<Sources | undefined> {
    return call.plan.purpose ? undefined : this.once(`prompts/${call.id}/sources${query({ find })}`, (response) => response.json());
  }

  /** A count of 0 is all of the entries up to last. */
  entries(last: string, count: number, cursor = ""): Promise<Page<Entry>> {
    return get(`${this.path}/entries${query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) })}`, this.signal);
  }

  private once<T>(path: string, read: (response: Response) => Promise<T>): Promise<T> {
    const answer = this.answers.get(path) ?? request(`${this.path}/${path}`, this.signal).then(read);
    this.answers.delete(path);
    this.answers.set(path, answer);
    answer.catch(() => this.answers.delete(path));
    for (const old of [...this.answers.keys()].slice(0, -keptAnswers)) this.answers.delete(old);
    return answer as Promise<T>;
  }
}
