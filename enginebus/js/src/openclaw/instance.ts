// One tenant's copy of a plugin, as the parent of its process sees it.
import { type ChildProcess, fork } from "node:child_process";
import type { Call } from "../contract.ts";
import type { Logger } from "../worker.ts";
import { Channel } from "./channel.ts";
import type { Declaration, Order, RuntimeRequest } from "./child.ts";
import type { Settings } from "./load.ts";
import { Runtimes } from "./runtimes.ts";

const disposeMs = 10_000;

export class Instance {
  readonly loaded: Promise<Declaration>;
  readonly #child: ChildProcess;
  readonly #exited: Promise<unknown>;
  readonly #channel: Channel<Order, RuntimeRequest>;
  readonly #runtimes: Runtimes;
  readonly #logger: Logger;
  #lastCall = 0;

  constructor(settings: Settings, env: Record<string, string>, logger: Logger) {
    const stdio = ["ignore", "inherit", "inherit", "ipc"] as const;
    this.#logger = logger;
    this.#runtimes = new Runtimes(logger);
    this.#child = fork(new URL("./child.js", import.meta.url), { env: { ...process.env, ...env }, stdio: [...stdio] });
    this.#exited = new Promise((resolve) => this.#child.on("exit", resolve).on("error", resolve));
    this.#channel = new Channel(this.#child, (request) => this.#runtimes.serve(request));
    this.loaded = this.#channel.ask({ kind: "load", settings });
    this.loaded.catch(() => this.#child.kill("SIGKILL"));
  }

  get alive(): boolean {
    return this.#child.connected && !this.#child.killed;
  }

  get idle(): boolean {
    return !this.#channel.busy && !this.#runtimes.lending;
  }

  call(method: string, { runtime, abortSignal, ...params }: Call): Promise<unknown> {
    const call = ++this.#lastCall;
    const abort = (): void => void this.#channel.ask({ kind: "abort", call, reason: abortSignal.reason?.message }).catch(() => {});
    return this.#runtimes.during(call, method, params.firstSessionId, runtime, async () => {
      await this.loaded;
      abortSignal.throwIfAborted();
      abortSignal.addEventListener("abort", abort);
      return this.#channel.ask({ kind: "call", call, method, params }).finally(() => abortSignal.removeEventListener("abort", abort));
    });
  }

  /** Returns once the process has ended, so that another can open its files. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), disposeMs);
    await this.loaded.catch(() => {});
    if (this.alive)
      await this.#channel.ask({ kind: "dispose" }).catch((error) => this.#logger.warn(`the plugin's dispose failed: ${error}`));
    if (this.#child.connected) this.#child.disconnect();
    await this.#exited;
    clearTimeout(timer);
  }
}
