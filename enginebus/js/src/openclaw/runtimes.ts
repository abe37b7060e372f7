// Chooses the runtime for each request of a plugin's. In OpenClaw a plugin may summarise after its call has returned, and
// published ones do. Here a call's runtime ends with it, so such work goes to the session's later runtime.
import { BusError, type LaterRuntime, type Runtime } from "../contract.ts";
import type { Logger } from "../worker.ts";
import type { RuntimeRequest } from "./child.ts";
import { remember } from "./remember.ts";

const readingMethods: Record<string, keyof LaterRuntime> = { transcript: "readTranscript", complete: "complete", memory: "searchMemory" };
const changingMethods: Record<string, keyof Runtime> = { rewrite: "rewriteTranscriptEntries", compact: "delegateCompaction" };

/** Only these calls can have a lease, under which their runtime still changes the session after they have returned. */
const leasedMethods = ["compact", "maintain"];

const hasEnded = (error: unknown): boolean => error instanceof BusError && error.code === "lease_ended";

function send(runtime: LaterRuntime | undefined, { operation, body }: RuntimeRequest): Promise<unknown> {
  if (!runtime) throw new BusError("the call has returned, and the gateway has lent no runtime for later", "lease_ended");
  return Reflect.get(runtime, readingMethods[operation] ?? changingMethods[operation] ?? operation)(body);
}

export class Runtimes {
  readonly #logger: Logger;
  readonly #ofCalls = new Map<number, Runtime>();
  /** These two hold the latest of each session. */
  readonly #later = new Map<string, Promise<LaterRuntime | undefined>>();
  readonly #leased = new Map<string, Runtime>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  get lending(): boolean {
    return this.#ofCalls.size > 0;
  }

  /** Serves a call's requests from its runtime while `work` runs. */
  async during<T>(call: number, method: string, session: string, runtime: Runtime, work: () => Promise<T>): Promise<T> {
    const earlier = this.#later.get(session);
    const later = runtime.later().catch(() => earlier); // a notice has no runtime
    remember(this.#later, session, later);
    if (leasedMethods.includes(method)) remember(this.#leased, session, runtime);
    this.#ofCalls.set(call, runtime);
    try {
      return await work();
    } finally {
      this.#ofCalls.delete(call);
      await later; // the gateway lends it only until the call is answered
    }
  }

  /** Plugins answer a failed completion by cutting text short, and often say nothing. So the operator is told here. */
  async serve(request: RuntimeRequest): Promise<unknown> {
    try {
      return await this.#route(request);
    } catch (error) {
      if (request.operation === "complete") this.#logger.warn(`the plugin's call to a model has failed: ${(error as Error).message}`);
      throw error;
    }
  }

  async #route(request: RuntimeRequest): Promise<unknown> {
    const { call = 0, firstSessionId, operation } = request;
    const own = this.#ofCalls.get(call);
    if (operation in changingMethods) return send(own ?? this.#leased.get(firstSessionId), request);
    try {
      if (own) return await send(own, request);
    } catch (error) {
      if (!hasEnded(error) || this.#ofCalls.has(call)) throw error;
    }
    return send(await this.#later.get(firstSessionId), request);
  }
}
