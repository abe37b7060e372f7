import { join } from "node:path";
import { delegateCompactionToRuntime } from "openclaw/plugin-sdk/core";
import { readSessionTranscriptRawDelta, readSessionTranscriptVisibleMessageDelta } from "openclaw/plugin-sdk/session-transcript-runtime";
import { Bridge, type Config } from "./bridge.ts";
import { Engine } from "./engine.ts";
import { contextTool, type ToolContext, toolName } from "./tools.ts";

interface Api {
  pluginConfig?: Config;
  logger: { warn(text: string): void };
  runtime: { state: { resolveStateDir(): string } };
  registerContextEngine(id: string, factory: () => Engine): void;
  registerTool(factory: (context: ToolContext) => object, options: { name: string }): void;
  registerService(service: { id: string; start(): void; stop(): void }): void;
}

const catchUpMs = 5000;

/** OpenClaw registers a plugin several times in one process, and all must share each session's queue. */
const bridges = new Map<string, Bridge>();

export default function register(api: Api): void {
  function bridge(): Bridge {
    const settings = JSON.stringify(api.pluginConfig ?? {});
    const host = {
      readVisible: readSessionTranscriptVisibleMessageDelta,
      readRaw: readSessionTranscriptRawDelta,
      delegateCompaction: delegateCompactionToRuntime,
      warn: (text: string): void => api.logger.warn(`turnpipe: ${text}`),
    };
    const shared = bridges.get(settings) ?? new Bridge(host, api.pluginConfig ?? {}, join(api.runtime.state.resolveStateDir(), "turnpipe"));
    bridges.clear();
    bridges.set(settings, shared);
    return shared;
  }

  let timer: NodeJS.Timeout | undefined;
  api.registerContextEngine("turnpipe", () => new Engine(bridge()));
  api.registerTool((context) => contextTool(bridge, context), { name: toolName });
  api.registerService({
    id: "turnpipe-catch-up",
    start(): void {
      timer = setInterval(() => bridge().catchUp(), catchUpMs).unref();
    },
    stop: () => clearInterval(timer),
  });
}
