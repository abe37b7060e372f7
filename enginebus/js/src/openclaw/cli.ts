#!/usr/bin/env node
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { serve } from "../serve.ts";
import { adapt } from "./adapter.ts";
import { load, readJSON } from "./load.ts";

const usage = `usage: turnpipe-openclaw-host FOLDER [--config FILE] [--state FOLDER]

Runs an OpenClaw context-engine plugin as a worker on the bus at PIPELINE_BUS_URL.
  --config  a JSON file with the plugin's own settings
  --state   where the plugin may keep its files (default: openclaw-state)`;

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { config: { type: "string" }, state: { type: "string" }, help: { type: "boolean", short: "h" } },
  });
  const [folder, extra] = positionals;
  if (values.help) return console.log(usage);
  if (!folder || extra) throw new Error(usage);
  const stateDir = resolve(values.state ?? "openclaw-state");
  process.env.OPENCLAW_STATE_DIR = stateDir; // or a plugin would use the files of a real OpenClaw
  const logger = { info: console.error, warn: console.error };
  const { id, engine } = await load(resolve(folder), { config: values.config ? readJSON(values.config) : {}, stateDir, logger });
  if (!engine.commitTurn || !engine.info.transcriptSemantics) {
    logger.warn(`${id} has no commitTurn or no transcriptSemantics, so legacy will serve its turns, as it does in OpenClaw`);
  }
  await serve(adapt(id, engine), { logger });
}

// A plugin may have left timers running, which would keep the process alive.
main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(`turnpipe-openclaw-host: ${error instanceof Error ? error.message : error}`);
    process.exit(1);
  },
);
