// Starts a client as a user would, with `pipeline run`, which starts a gateway of its own and stops it afterwards.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { binary, type Gateway, newFolder, serve, until } from "../testjs/gateway.ts";
import type { Command } from "./clients/home.ts";
import { RecordingProxy } from "./proxy.ts";

/** The network namespace is the test's own, and the system gives out no port this low. */
let nextPort = 18_000;

/** A script that runs a program with the proxy's origin in place of the gateway's, in its arguments and its environment. */
function detour(program: string[], gateway: string, proxy: string): string {
  return `#!/bin/bash
from=${gateway} to=${proxy}
for name in $(compgen -e); do export "$name=\${!name//$from/$to}"; done
exec ${program.map((word) => `'${word}'`).join(" ")} "\${@//$from/$to}"
`;
}

function argumentsOf(pid: string): string[] {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
  } catch {
    return []; // it is no process, or has just ended
  }
}

export class Launcher {
  readonly data = newFolder();
  readonly #commands = newFolder();
  readonly #address = `127.0.0.1:${nextPort++}`;
  readonly proxy = new RecordingProxy(`http://${this.#address}`);
  #proxyUrl = "";
  #flags: string[] = [];
  #env: Record<string, string> = {};

  /** Takes the flags and variables to give each `pipeline run`. */
  async open(flags: string[], env: Record<string, string>): Promise<void> {
    this.#proxyUrl = await this.proxy.listen();
    this.#flags = [`--data=${this.data}`, `--listen=${this.#address}`, "--bus-listen=127.0.0.1:0", ...flags];
    this.#env = env;
  }

  /** `pipeline run` knows an agent by its command's name. That command is the detour, so the proxy sees each request. */
  wrap({ name, program, args, env }: Command): Command {
    const path = join(this.#commands, name);
    writeFileSync(path, detour(program, `http://${this.#address}`, this.#proxyUrl), { mode: 0o755 });
    return { name, program: [binary, "run", ...this.#flags, "--", path], args, env: { ...env, ...this.#env } };
  }

  /** Sends SIGKILL to the gateway that the runs have started on this data folder, and waits for its end. */
  async killGateway(): Promise<void> {
    const isOurs = (pid: string) => ["serve-runs", `--data=${this.data}`].every((word) => argumentsOf(pid).includes(word));
    const pid = readdirSync("/proc").find(isOurs);
    assert.ok(pid, "the runs have no gateway");
    process.kill(Number(pid), "SIGKILL");
    await until("the gateway to end", () => !isOurs(pid));
  }

  /** Waits for the runs' gateway to let go of the data folder, and starts one that reads it. */
  async serveData(): Promise<Gateway> {
    await promisify(execFile)("flock", ["--timeout=60", join(this.data, "lock"), "true"]);
    return serve([], {}, this.data);
  }
}
