// What the scenarios need of an agent, and what its driver gets to run it with.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { newFolder, until } from "../testjs/gateway.ts";
import type { Call, Dialect } from "./model.ts";

export const modelName = "scripted";
export const apiKey = "sk-made-up-for-this-test";
/** The window that each agent is told of. The scenarios never fill it, so an agent compacts only when asked to. */
export const believedWindow = 400_000;

export interface Agent extends Dialect {
  /** Starts a process, in a new conversation. */
  start(): Promise<void>;
  /** Ends the process, and takes up its conversation in a new one. */
  resume(): Promise<void>;
  newConversation(): Promise<void>;
  stop(): Promise<void>;
  /** Runs a turn to its end, and returns the last words that the agent shows. */
  say(prompt: string): Promise<string>;
  /** Stops the running turn, as a user would. */
  abort(): Promise<void>;
  /** Has the agent summarise its own history. */
  compact(): Promise<void>;
  /** The key that the gateway should give the current conversation, if the agent sends an id. */
  sessionKey(): string | undefined;
  /** The call to the agent's tool that reads a file. */
  readCall(path: string): Call;
  /** The calls that run a sub-agent for each task, all at once. */
  delegateCalls(tasks: string[]): Call[];
}

export function installed(...path: string[]): string {
  return join(process.env.AGENTS_MODULES ?? "node_modules", ...path);
}

/** A scratch home and a project folder. */
export class Home {
  readonly path = newFolder();
  readonly project = join(this.path, "project");

  constructor() {
    for (const folder of [this.project, join(this.path, "tmp")]) mkdirSync(folder);
  }

  /** Writes text or JSON, and returns the file's whole path. */
  write(name: string, content: string | object): string {
    const path = join(this.path, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
    return path;
  }

  /** The program inherits none of the caller's environment. */
  run<Event>(command: string, args: string[], env: Record<string, string>): Program<Event> {
    const base = { HOME: this.path, TMPDIR: join(this.path, "tmp"), PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, DO_NOT_TRACK: "1" };
    return new Program(spawn(command, args, { cwd: this.project, env: { ...base, ...env }, detached: true }));
  }
}

const running = new Set<{ kill(): void }>();
process.on("exit", () => {
  for (const program of running) program.kill();
});
// Programs have process groups of their own, so a signal to ours does not reach them.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** A process that may take commands and print events, both as lines of JSON. */
export class Program<Event> {
  readonly events: Event[] = [];
  /** All that it printed besides events. */
  output = "";
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #exited: Promise<unknown>;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.#child = child;
    running.add(this);
    this.#exited = once(child, "close").finally(() => running.delete(this));
    child.stdin.on("error", (error) => (this.output += `${error}\n`));
    child.stderr.on("data", (data) => (this.output += data));
    createInterface(child.stdout).on("line", (line) => {
      try {
        this.events.push(JSON.parse(line));
      } catch {
        this.output += `${line}\n`;
      }
    });
  }

  /** Sends a command, and returns the first event after it that passes the test. */
  ask(command: object, isAnswer: (event: Event) => boolean): Promise<Event> {
    const from = this.events.length;
    const line = JSON.stringify(command);
    this.#child.stdin.write(`${line}\n`);
    return this.waitFor(`the answer to ${line.slice(0, 200)}`, () => this.events.slice(from).find(isAnswer));
  }

  /** Polls, and gives up at once if the process exits. */
  async waitFor<T>(what: string, probe: () => T | undefined): Promise<T> {
    await until(what, () => probe() !== undefined || !running.has(this), 120_000);
    const value = probe();
    if (value === undefined) throw new Error(`the agent exited before ${what}: ${this.output}`);
    return value;
  }

  /** Closes the input, which lets the agent save its state and exit. */
  async finish(): Promise<void> {
    this.#child.stdin.end();
    const timer = setTimeout(() => this.kill(), 15_000);
    await this.#exited;
    clearTimeout(timer);
  }

  /** Signals the process and those that it started. */
  kill(signal: NodeJS.Signals = "SIGKILL"): void {
    if (!this.#child.pid || !running.has(this)) return;
    try {
      process.kill(-this.#child.pid, signal);
    } catch {
      // The group has just ended.
    }
  }
}
