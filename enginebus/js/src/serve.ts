// A worker's life: connecting, heartbeats, pulling and stopping.
// The NATS client's types need this library, which a user's project may not have named.
/// <reference lib="esnext.disposable" preserve="true" />
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { AuthorizationError, createInbox, type NodeConnectionOptions, PermissionViolationError } from "@nats-io/transport-node";
import { dial } from "./connect.ts";
import { BusError, type Engine, type Info, type Memory } from "./contract.ts";
import { decodeAnswer, type Link } from "./wire.ts";
import { type Handler, type Logger, protocolVersion, Worker } from "./worker.ts";

export interface Options {
  /** May hold the plugin's credentials. It defaults to `PIPELINE_BUS_URL`, and then to `nats://127.0.0.1:4222`. */
  url?: string;
  /** Stops the worker. Without one, SIGINT and SIGTERM do. */
  signal?: AbortSignal;
  /** How long running calls get when the worker stops: 30 s unless set. */
  drainTimeoutMs?: number;
  /** Added to the connection's options. */
  nats?: NodeConnectionOptions;
  logger?: Logger;
}

/** The lifecycle point of each of an engine's methods. */
const enginePoints = {
  bootstrap: "bootstrap",
  ingest: "ingest",
  ingestBatch: "ingest",
  assemble: "assemble",
  compact: "compact",
  commitTurn: "commit-turn",
  afterTurn: "after-turn",
  maintain: "maintain",
  prepareSubagentSpawn: "subagent-spawn",
  rollbackSubagentSpawn: "subagent-spawn",
  onSubagentEnded: "subagent-ended",
  onSessionDeleted: "session-deleted",
  callTool: "call-tool",
};

const beatMs = 1000;
const pullMs = 1000;

/**
 * Runs an engine as a worker until it is stopped, and then lets its running calls finish. It waits for a bus that is
 * not there yet, and reconnects to one that goes. It rejects if the bus or the gateway refuses the worker. Either way
 * it has disposed of the engine.
 */
export function serve(engine: Engine, options: Options = {}): Promise<void> {
  return run(engine, "contextEngine", enginePoints, options);
}

/** `serve` for a memory plugin. */
export function serveMemory(memory: Memory, options: Options = {}): Promise<void> {
  return run(memory, "memory", { search: "search" }, options);
}

interface Registration {
  v: number;
  worker: string;
  slot: string;
  info: Info;
  methods: string[];
}

async function run(plugin: Engine | Memory, slot: string, points: Record<string, string>, options: Options): Promise<void> {
  const logger = options.logger ?? { info: console.error, warn: console.error };
  const handlers = new Map<string, Handler>();
  for (const method of Object.keys(points)) {
    const handler: unknown = Reflect.get(plugin, method);
    if (typeof handler === "function") handlers.set(method, handler.bind(plugin));
  }
  const { signal, release } = stopSignal(options.signal);
  try {
    if (!/^[A-Za-z0-9][\w-]{0,63}$/.test(plugin.info.id))
      throw new Error("a plugin's id must have 1 to 64 letters, digits, hyphens and underscores");
    const link = await reach(plugin.info.id, options, signal, logger);
    if (!link) return;
    const registration = { v: protocolVersion, worker: randomUUID(), slot, info: plugin.info, methods: [...handlers.keys()] };
    const queues = new Set(registration.methods.map((method) => `${plugin.info.id}_${points[method]}`));
    await work(link, new Worker(link, handlers, logger), registration, queues, { drainTimeoutMs: 30_000, ...options, signal, logger });
  } finally {
    release();
    await plugin.dispose?.();
  }
}

function stopSignal(given: AbortSignal | undefined): { signal: AbortSignal; release: () => void } {
  if (given) return { signal: given, release: () => {} };
  const controller = new AbortController();
  const stop = (): void => controller.abort();
  process.once("SIGINT", stop).once("SIGTERM", stop);
  return { signal: controller.signal, release: () => process.off("SIGINT", stop).off("SIGTERM", stop) };
}

const pause = (ms: number, signal: AbortSignal): Promise<void> => sleep(ms, undefined, { signal }).catch(() => {});

async function reach(id: string, options: Options, signal: AbortSignal, logger: Logger): Promise<Link | undefined> {
  for (let said = ""; !signal.aborted; await pause(beatMs / 4, signal)) {
    try {
      return await dial(id, options.url, options.nats);
    } catch (error) {
      if (error instanceof AuthorizationError) {
        const remedy = `set PIPELINE_BUS_URL to the URL that \`pipeline plugins install ${id}\` gives`;
        const exception = "Only the user who runs a gateway with no token needs none, with its data folder in PIPELINE_DATA";
        throw new Error(`the bus refuses the plugin's credentials: ${remedy}. ${exception}`, { cause: error });
      }
      if (error instanceof TypeError) throw error;
      if (said !== String(error)) logger.warn(`waiting for the bus: ${error}`);
      said = String(error);
    }
  }
  return undefined;
}

type Settings = Required<Pick<Options, "signal" | "logger" | "drainTimeoutMs">>;

async function work(link: Link, worker: Worker, registration: Registration, queues: Set<string>, settings: Settings): Promise<void> {
  const { connection } = link;
  const { id } = registration.info;
  const refused = new AbortController();
  const stopped = AbortSignal.any([settings.signal, refused.signal]);
  const heartbeat = (state?: string): string => JSON.stringify({ ...registration, state });
  let pulls: Promise<void>[] | undefined;

  async function beat(): Promise<void> {
    try {
      if (stopped.aborted) return connection.publish(`pipeline.worker.${id}`, heartbeat("draining"));
      const answer = await connection.request(`pipeline.worker.${id}`, heartbeat(), { timeout: 5 * beatMs });
      const welcome = decodeAnswer<{ time: number }>(answer.string());
      if (pulls) return;
      worker.skewMs = Date.now() - welcome.time;
      pulls = [...queues].map((queue) => pull(link, queue, worker, stopped));
      settings.logger.info(`serving ${id}`);
    } catch (error) {
      // Anything else means that no host is ready yet.
      if (error instanceof BusError) refused.abort(new Error(`the gateway refuses the worker: ${error.message}`));
    }
  }

  connection.subscribe("pipeline.rollcall", { callback: () => void beat() });
  connection.subscribe(`pipeline.cancel.${id}`, { callback: (error, msg) => void (error || worker.cancel(msg.string())) });
  void watch(link, refused);
  const beats = setInterval(beat, beatMs);
  void beat();
  await new Promise((resolve) => (stopped.aborted ? resolve(undefined) : stopped.addEventListener("abort", resolve)));

  await beat();
  await Promise.all(pulls ?? []);
  await worker.drain(refused.signal.aborted ? 0 : settings.drainTimeoutMs);
  clearInterval(beats);
  const refusal: unknown = refused.signal.reason;
  if (!connection.isClosed()) {
    connection.publish(`pipeline.worker.${id}`, heartbeat("gone"));
    await Promise.race([connection.flush().catch(() => {}), sleep(beatMs, undefined, { ref: false })]);
    await connection.close();
  }
  if (refusal) throw refusal;
}

/** Gives up when the bus no longer lets this worker serve its id. */
async function watch({ connection }: Link, refused: AbortController): Promise<void> {
  void connection.closed().then((error) => refused.abort(new Error(`the bus has closed the connection: ${error}`)));
  for await (const status of connection.status()) {
    if (status.type === "error" && status.error instanceof PermissionViolationError) {
      refused.abort(new Error("the bus refuses the worker: its id needs its own credentials", { cause: status.error }));
    }
  }
}

/** Short pulls heal one that the server has lost. The last is waited for, since it may bring a call. */
async function pull({ connection, inboxPrefix }: Link, queue: string, worker: Worker, stopped: AbortSignal): Promise<void> {
  const timedOut = 408;
  let wake: (status: number) => void = () => {};
  const inbox = connection.subscribe(createInbox(inboxPrefix), {
    callback(error, msg) {
      const status = error ? 500 : (msg.headers?.code ?? 0);
      if (status === 0) worker.take(msg);
      wake(status);
    },
  });
  while (!stopped.aborted && !connection.isClosed()) {
    const request = JSON.stringify({ batch: 1, expires: pullMs * 1e6 });
    connection.publish(`$JS.API.CONSUMER.MSG.NEXT.PIPELINE_CALLS.${queue}`, request, { reply: inbox.getSubject() });
    const silence = setTimeout(() => wake(timedOut), 2 * pullMs);
    const status = await new Promise<number>((resolve) => {
      wake = resolve;
    });
    clearTimeout(silence);
    if (status !== 0 && status !== timedOut) await pause(pullMs, stopped);
  }
  inbox.unsubscribe();
}
