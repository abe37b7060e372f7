// Real gateways for tests in TypeScript, which run from the repository's root.
import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const scratch = mkdtempSync(join(tmpdir(), "turnpipe-"));
const children = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  if (!process.env.TURNPIPE_KEEP) rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});

export const newFolder = (): string => mkdtempSync(join(scratch, "d"));

function build(): string {
  const path = join(scratch, "pipeline");
  execFileSync("go", ["build", "-o", path, "./cmd/pipeline"], { stdio: "inherit" });
  return path;
}

export const binary = process.env.TURNPIPE_BINARY ?? build();

/** Polls, and returns the first value that is truthy. */
export async function until<T>(what: string, probe: () => T | Promise<T>, limitMs = 60_000): Promise<NonNullable<T>> {
  let failure: unknown;
  for (const deadline = Date.now() + limitMs; Date.now() < deadline; await sleep(25)) {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
  }
  throw new Error(`gave up waiting for ${what}`, { cause: failure });
}

export interface Process {
  output(): string;
  exited: Promise<number | null>;
  /** Waits for the process to print a match. */
  says(pattern: RegExp): Promise<RegExpExecArray>;
  stop(signal?: NodeJS.Signals): Promise<number | null>;
}

/** The process gets none of the caller's settings for Turnpipe. */
export function start(command: string, args: string[], env: Record<string, string> = {}, cwd?: string): Process {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("PIPELINE_"));
  const child = spawn(command, args, { env: { ...Object.fromEntries(inherited), ...env }, cwd, stdio: ["ignore", "pipe", "pipe"] });
  children.add(child);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (output += data));
  const exited = once(child, "close").then(([code]) => code as number | null);
  const early = (): Promise<never> => exited.then(() => Promise.reject(new Error(`${command} exited: ${output}`)));
  return {
    output: () => output,
    exited,
    says: (pattern) => Promise.race([until(String(pattern), () => pattern.exec(output)), early()]),
    stop(signal = "SIGKILL") {
      child.kill(signal);
      return exited;
    },
  };
}

export interface Gateway extends Process {
  url: string;
  busUrl: string;
  data: string;
  /** Sends a request that must succeed, and returns the answer's text. */
  send(method: string, path: string, body?: unknown, token?: string): Promise<string>;
  say(key: string, content: string, token?: string): Promise<string>;
  /** Reads a route under a session. */
  // biome-ignore lint/suspicious/noExplicitAny: each test knows its route's shape
  get(key: string, route?: string): Promise<any>;
  /** Starts a stopped gateway anew, with the same data and HTTP address. */
  again(): Promise<Gateway>;
}

export async function serve(flags: string[] = [], config: object = {}, data = newFolder(), listen = "127.0.0.1:0"): Promise<Gateway> {
  const file = join(newFolder(), "config.json");
  writeFileSync(file, JSON.stringify(config));
  const child = start(binary, ["serve", `--listen=${listen}`, "--bus-listen=127.0.0.1:0", `--data=${data}`, `--config=${file}`, ...flags]);
  const [, url = ""] = await child.says(/inspector is at (\S+)\/\n/);
  const send: Gateway["send"] = async (method, path, body, token = "none") => {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
    const response = await fetch(url + path, { method, headers, body: body === undefined ? null : JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text;
  };
  return {
    ...child,
    url,
    busUrl: /nats:\/\/[\d.:]+/.exec(child.output())?.[0] ?? "",
    data,
    send,
    say: (key, content, token) =>
      send("POST", `/s/${encodeURIComponent(key)}/v1/chat/completions`, { model: "m", messages: [{ role: "user", content }] }, token),
    get: async (key, route = "") => JSON.parse(await send("GET", `/api/v1/sessions/${encodeURIComponent(key)}${route}`)),
    again: () => serve(flags, config, data, new URL(url).host),
  };
}
