#!/usr/bin/env node
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { serve } from "../serve.ts";
import { readJSON } from "./json.ts";
import { engineOfTenants } from "./tenants.ts";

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
  const logger = { info: console.error, warn: console.error };
  const config = values.config ? readJSON<object>(values.config) : {};
  await serve(await engineOfTenants({ folder: resolve(folder), config, stateDir }, logger), { logger });
}

main().then(
  () => process.exit(0),
  (error: unknown) => {
    console.error(`turnpipe-openclaw-host: ${error instanceof Error ? error.message : error}`);
    process.exit(1);
  },
);
