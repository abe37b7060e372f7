// The process that runs a plugin for one tenant. Its parent has the connection to the bus.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Engine, Info } from "../contract.ts";
import { type Ask, runtimeOver } from "../runtime.ts";
import { adapt } from "./adapter.ts";
import { Channel, type Peer } from "./channel.ts";
import { load, type Settings } from "./load.ts";

export type Order =
  | { kind: "load"; settings: Settings }
  | { kind: "call"; call: number; method: string; params: { firstSessionId: string } }
  | { kind: "abort"; call: number; reason: string }
  | { kind: "dispose" };

/** The answer to `load`. */
export interface Declaration {
  info: Info;
  methods: string[];
  warnings: string[];
}

export interface RuntimeRequest {
  /** Absent once the plugin has returned from the call. */
  call?: number;
  firstSessionId: string;
  operation: string;
  body: unknown;
}

let engine: Omit<Engine, "ingest">;
const running = new Map<number, AbortController>();
const parent = new Channel<RuntimeRequest, Order>(process as Peer, obey);

async function obey(order: Order): Promise<unknown> {
  switch (order.kind) {
    case "load":
      return start(order.settings);
    case "call":
      return run(order.call, order.method, order.params);
    case "abort":
      return running.get(order.call)?.abort(new Error(order.reason));
    case "dispose":
      return engine.dispose?.();
  }
}

async function start(settings: Settings): Promise<Declaration> {
  const plugin = await load(settings, { info: console.error, warn: console.error });
  engine = adapt(plugin);
  const methods = Object.entries(engine).flatMap(([name, member]) => (typeof member === "function" ? [name] : []));
  return { info: engine.info, methods, warnings: plugin.warnings };
}

async function run(call: number, method: string, params: { firstSessionId: string }): Promise<unknown> {
  const { firstSessionId } = params;
  const ask: Ask = async (operation, body) => {
    // A plugin may return without waiting for a completion. Were that begun as the call's, the call's end would cancel it.
    await nextTurn();
    return parent.ask({ call: running.has(call) ? call : undefined, firstSessionId, operation, body });
  };
  const controller = new AbortController();
  running.set(call, controller);
  try {
    return await Reflect.get(engine, method)({ ...params, abortSignal: controller.signal, runtime: runtimeOver(ask, () => ask) });
  } finally {
    running.delete(call);
  }
}

// A terminal signals the whole group. The parent lets running calls finish first, and this process ends with it.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});
process.on("disconnect", () => process.exit(0));
