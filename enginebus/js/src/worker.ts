// Runs the calls that a plugin's queues deliver, each beside the others.
import type { Msg } from "@nats-io/transport-node";
import { ContextCache, type ContextHead, planOf, thaw } from "./context.ts";
import { type AssembleResult, BusError, type Delivery } from "./contract.ts";
import { type Ask, runtimeOver } from "./runtime.ts";
import { encodeError, type Link, request, send } from "./wire.ts";

export const protocolVersion = 1;

const progressMs = 750;
const maxEarlyCancels = 4096;
/** Bounds a request that is made under a lease, after its call has been answered. */
const leasedRequestMs = 10 * 60_000;

export type Handler = (params: object) => unknown;

export interface Logger {
  info(message: string): void;
  warn(message: string): void;
}

interface WireCall {
  v: number;
  id: string;
  method: string;
  sessionId: string;
  deadline: number;
  host: string;
  params?: object;
  context?: ContextHead;
}

export class Worker {
  /** How far this machine's clock is ahead of the host's. */
  skewMs = 0;

  readonly #link: Link;
  readonly #handlers: Map<string, Handler>;
  readonly #logger: Logger;
  readonly #contexts = new ContextCache();
  readonly #running = new Map<AbortController, { id: string; done: Promise<void> }>();
  /** The ids of calls whose cancellation may have overtaken them. */
  readonly #cancelled = new Set<string>();
  #stopping = false;

  constructor(link: Link, handlers: Map<string, Handler>, logger: Logger) {
    this.#link = link;
    this.#handlers = handlers;
    this.#logger = logger;
  }

  take(msg: Msg): void {
    let call: WireCall;
    try {
      call = msg.json<WireCall>();
      if (typeof call.host !== "string") throw new Error("it names no host");
    } catch (error) {
      this.#logger.warn(`dropped an unreadable call: ${error}`);
      msg.respond("+TERM");
      return;
    }
    const controller = new AbortController();
    const done = this.#deliver(msg, call, controller)
      .catch((error) => this.#logger.warn(`could not answer ${call.method}: ${error}`))
      .finally(() => this.#running.delete(controller));
    this.#running.set(controller, { id: call.id, done });
  }

  cancel(id: string): void {
    this.#cancelled.add(id);
    for (const oldest of this.#cancelled) {
      if (this.#cancelled.size <= maxEarlyCancels) break;
      this.#cancelled.delete(oldest);
    }
    for (const [controller, call] of this.#running) if (call.id === id) controller.abort(new Error("the host cancelled the call"));
  }

  /** Waits for the running calls, and hands back those that take longer than that. */
  async drain(ms: number): Promise<void> {
    const timer = setTimeout(() => {
      this.#stopping = true;
      for (const controller of this.#running.keys()) controller.abort(new Error("the worker is stopping"));
    }, ms);
    await Promise.all([...this.#running.values()].map((call) => call.done));
    clearTimeout(timer);
  }

  /** Acknowledges only after the answer, so that another worker gets the call if this one dies. */
  async #deliver(msg: Msg, call: WireCall, controller: AbortController): Promise<void> {
    const { signal } = controller;
    const leftMs = call.deadline + this.skewMs - Date.now();
    if (leftMs <= 0 || this.#cancelled.has(call.id)) return void msg.respond("+ACK");
    const deadline = setTimeout(() => controller.abort(new Error("the call has missed its deadline")), Math.min(leftMs, 2 ** 31 - 1));
    const progress = setInterval(() => this.#link.connection.isClosed() || msg.respond("+WPI"), progressMs);
    const aborted = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
    const answered = this.#run(call, deliveryOf(call, msg, signal))
      .then((result) => JSON.stringify({ result: result ?? {} }))
      .catch((error) => JSON.stringify(encodeError(error)));
    const answer = await Promise.race([answered, aborted]);
    clearTimeout(deadline);
    clearInterval(progress);
    // The host knows why an aborted call ended. An error from here could pass for the engine's own.
    if (answer !== undefined && !signal.aborted) await send(this.#link, `${call.host}.result`, answer);
    msg.respond(signal.aborted && this.#stopping ? "-NAK" : "+ACK");
  }

  readonly #askAt = (host: string, ...signals: AbortSignal[]): Ask => {
    return (operation, body) =>
      request(this.#link, `${host}.${operation}`, body, AbortSignal.any([...signals, AbortSignal.timeout(leasedRequestMs)]));
  };

  async #run(call: WireCall, delivery: Delivery): Promise<unknown> {
    const handle = this.#handlers.get(call.method);
    if (call.v !== protocolVersion)
      throw new BusError(`the call has protocol version ${call.v}, and this worker speaks ${protocolVersion}`);
    if (!handle) throw new BusError(`the engine has no method ${JSON.stringify(call.method)}`);
    const ask = this.#askAt(call.host, delivery.abortSignal);
    const given = call.params ?? (await ask<object>("params", {}));
    const params = { ...given, ...delivery, firstSessionId: call.sessionId, runtime: runtimeOver(ask, this.#askAt) };
    if (call.method === "onSessionDeleted") this.#contexts.forget(call.sessionId);
    if (!call.context) return handle(params);
    const context = await this.#contexts.resolve(call.sessionId, call.context, ask);
    const result = await handle({ ...params, messages: thaw(context) });
    if (call.method !== "assemble") return result;
    const assembled = result as AssembleResult | undefined;
    return {
      ...assembled,
      messages: planOf(assembled?.messages as AssembleResult["messages"], context),
      estimatedTokens: Math.ceil(assembled?.estimatedTokens ?? Number.NaN),
    };
  }
}

function deliveryOf(call: WireCall, msg: Msg, abortSignal: AbortSignal): Delivery {
  const traceparent = msg.headers?.get("traceparent");
  return {
    callId: call.id,
    abortSignal,
    trace: traceparent ? { traceparent, tracestate: msg.headers?.get("tracestate") || undefined } : undefined,
  };
}
