import { get, query, request, sessionPath } from "./api.js";
import { type Body, readBody } from "./body.js";
import type { Call } from "./rows.js";
import { Story } from "./story.js";
import type { Entry, Page, Sources } from "./types.js";

const keptAnswers = 8;

/** Reads one session. A prompt never changes, so the latest few are kept, and older requests are given up. */
export class Reader {
  readonly story = new Story();
  readonly path: string;
  private readonly answers = new Map<string, { answer: Promise<unknown>; work: AbortController }>();

  constructor(
    key: string,
    private readonly signal: AbortSignal,
  ) {
    this.path = sessionPath(key);
  }

  /** What the model saw. A request to the Responses API can leave most of that to a thread. */
  body(call: Call): Promise<Body> {
    const asChat = call.plan.api !== undefined || call.plan.renderer.startsWith("responses/");
    return this.request(call, asChat ? "?format=openai" : "");
  }

  request(call: Call, format = ""): Promise<Body> {
    return this.once(`prompts/${call.id}${format}`, async (response) => readBody(await response.text()));
  }

  /** Only a turn's prompt has sources. */
  async sources(call: Call, find: string): Promise<Sources | undefined> {
    return call.plan.purpose ? undefined : this.once(`prompts/${call.id}/sources${query({ find })}`, (response) => response.json());
  }

  /** A count of 0 is all of the entries up to last. */
  entries(last: string, count: number, cursor = ""): Promise<Page<Entry>> {
    return get(`${this.path}/entries${query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) })}`, this.signal);
  }

  /** Resolves once no prompt is on its way. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.answers.values()].map(({ answer }) => answer));
  }

  private once<T>(path: string, read: (response: Response) => Promise<T>): Promise<T> {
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
    return answer as Promise<T>;
  }
}
