// What outlives an engine instance: each session's place and queue, and the backlog.
import { Backlog } from "./backlog.ts";
import { Gateway } from "./gateway.ts";
import type { Host, Target } from "./host.ts";
import { mirror, type Place } from "./mirror.ts";
import { type End, Subagents } from "./subagents.ts";

export interface Config {
  urls?: string[];
  token?: string;
  model?: string;
  timeoutMs?: number;
  compactTimeoutMs?: number;
}

const maxPlaces = 4096;
const maxWaiting = 16;

export class Bridge {
  readonly host: Host;
  readonly config: Config & { timeoutMs: number; compactTimeoutMs: number };
  readonly gateway: Gateway;
  /** The sessions that the gateway may lack entries of. */
  readonly backlog: Backlog<Target>;
  readonly subagents: Subagents;
  readonly #places = new Map<string, Place>();
  readonly #queues = new Map<string, { last: Promise<unknown>; waiting: number }>();
  #catchingUp = false;

  constructor(host: Host, config: Config, stateFolder: string) {
    this.host = host;
    this.config = { timeoutMs: 5000, compactTimeoutMs: 120_000, ...config };
    this.gateway = new Gateway(config.urls ?? ["http://127.0.0.1:8787"], config.token ?? process.env.PIPELINE_TOKEN, this.config.timeoutMs);
    this.backlog = new Backlog(stateFolder);
    this.subagents = new Subagents(this.gateway, stateFolder);
  }

  /** Brings the gateway up to date, and runs `then` before anything else is sent of the session. */
  sync<T>(target: Target, exact: boolean, then: (place: Place) => T | Promise<T>): Promise<T> {
    const key = target.sessionKey;
    return this.#inOrder(key, async () => {
      await this.subagents.settle(key, "start");
      const place = await mirror(this.host, this.gateway, target, this.#places.get(key), exact);
      this.#places.delete(key);
      this.#places.set(key, place);
      if (this.#places.size > maxPlaces) this.#places.delete(this.#places.keys().next().value ?? key);
      return then(place);
    });
  }

  /** Sends a session's latest entries. It is in the backlog until they have arrived. */
  deliver(target: Target): Promise<void> {
    this.backlog.add(target);
    return this.sync(target, false, () => {
      if (this.#queues.get(target.sessionKey)?.waiting === 1) this.backlog.remove(target.sessionKey);
    });
  }

  /** Records a sub-agent's end, now or later. Its entries go first, since a child with none is taken never to have started. */
  async endSubagent(end: End): Promise<void> {
    this.subagents.ends.add(end);
    const behind = this.backlog.get(end.sessionKey);
    if (behind) await this.deliver(behind);
    await this.subagents.end(end);
  }

  /** Tries each session of the backlog once, and each sub-agent's end. */
  async catchUp(): Promise<void> {
    if (this.#catchingUp) return;
    this.#catchingUp = true;
    try {
      const [[behind], [ended]] = [this.backlog, this.subagents.ends];
      if (behind || ended) await this.gateway.send("sessions?limit=1");
      for (const target of this.backlog) await this.attempt("a session is still behind", () => this.deliver(target));
      for (const end of this.subagents.ends) await this.attempt("a sub-agent's end is still not recorded", () => this.endSubagent(end));
    } catch {
      // The gateway is still down, as the turns have said.
    } finally {
      this.#catchingUp = false;
    }
  }

  /** Waits for `work` until the deadline, and reports a failure instead of throwing it. Late work goes on unwatched. */
  async attempt<T>(consequence: string, work: () => Promise<T>, timeoutMs = this.config.timeoutMs): Promise<T | undefined> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error(`no answer within ${timeoutMs} ms`)), timeoutMs);
    });
    try {
      return await Promise.race([work(), late]);
    } catch (error) {
      const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
      this.host.warn(`${consequence}: ${cause instanceof Error ? cause.message : cause}`);
      return undefined;
    } finally {
      clearTimeout(timer);
    }
  }

  async #inOrder<T>(key: string, work: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? { last: Promise.resolve(), waiting: 0 };
    if (queue.waiting >= maxWaiting) throw new Error(`${maxWaiting} calls wait for the session already`);
    const result = queue.last.then(work, work);
    this.#queues.set(key, Object.assign(queue, { last: result, waiting: queue.waiting + 1 }));
    try {
      return await result;
    } finally {
      if (--queue.waiting === 0) this.#queues.delete(key);
    }
  }
}
