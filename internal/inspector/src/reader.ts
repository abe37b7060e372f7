import { get, query, request, sessionPath } from "./api.js";
import { type Body, type Message, readBody, readMessage } from "./body.js";
import type { Call } from "./rows.js";
import { Story } from "./story.js";
import type { Account, Entry, Page, Stretch } from "./types.js";

const keptAnswers = 12;

/** What a model was given. Only a turn's has an account, whose `sent` then goes with `conversation`. */
export interface Prompt {
  preamble: Message[];
  conversation: Message[];
  account: Account | undefined;
  body: Body | undefined;
}

/** Reads one session. A prompt never changes, so the latest few are kept, and older requests are given up. */
export class Reader {
  readonly story = new Story();
  readonly path: string;
  private readonly answers = new Map<string, { answer: Promise<unknown>; work: AbortController }>();

  constructor(
    readonly key: string,
    readonly signal: AbortSignal,
  ) {
    this.path = sessionPath(key);
  }

  /**
   * APIs merge and split messages, and a thread leaves most out of the request. So a turn's messages
   * come with their account, and only what goes before them comes from the request.
   */
  async prompt(moment: string, call: Call | undefined): Promise<Prompt> {
    const purpose = call ? call.plan.purpose : "host";
    const [account, body] = await Promise.all([
      !purpose || purpose === "host" ? this.once(`prompts/${moment}/sources?messages=true`, json<Account>) : undefined,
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

  request(call: Call, format = ""): Promise<Body> {
    return this.once(`prompts/${call.id}${format}`, async (response) => readBody(await response.text()));
  }

  /** It is not kept, since the outcome of a call that is running bears on it. */
  account(moment: string, find: string): Promise<Account> {
    return get(`${this.path}/prompts/${moment}/sources${query({ find })}`, { signal: this.signal });
  }

  /** A count of 0 is all of the entries up to last. */
  entries(last: string, count: number, cursor = ""): Promise<Page<Entry>> {
    const params = query({ last, cursor, limit: "50", ...(count > 0 && { count: String(count) }) });
    return get(`${this.path}/entries${params}`, { signal: this.signal });
  }

  /** Resolves once no prompt is on its way. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.answers.values()].map(({ answer }) => answer));
  }

  private once<T>(path: string, read: (response: Response) => Promise<T>): Promise<T> {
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
    return answer as Promise<T>;
  }
}

const json = <T>(response: Response): Promise<T> => response.json();

function sentMessage({ message, withheld = [] }: Stretch): Message {
  const blocks = message?.content;
  return readMessage(Array.isArray(blocks) ? { ...message, content: blocks.filter((_, i) => !withheld.includes(i)) } : message);
}
