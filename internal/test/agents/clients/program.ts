// A client's process.
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { until } from "../../testjs/gateway.ts";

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

  tell(command: object): void {
    this.#child.stdin.write(`${JSON.stringify(command)}\n`);
  }

  /** Sends a command, and returns the first event after it that passes the test. */
  ask(command: object, isAnswer: (event: Event) => boolean): Promise<Event> {
    const from = this.events.length;
    this.tell(command);
    return this.waitFor(`the answer to ${JSON.stringify(command).slice(0, 200)}`, () => this.events.slice(from).find(isAnswer));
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
