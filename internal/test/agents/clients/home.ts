// A user's scratch home, with a project folder.
import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { newFolder } from "../../testjs/gateway.ts";
import { Program } from "./program.ts";

export interface Command {
  /** What a user would type. */
  name: string;
  /** What that stands for: an executable, or Node and a script. */
  program: string[];
  args: string[];
  env: Record<string, string>;
}

export class Home {
  readonly path = newFolder();
  readonly project = join(this.path, "project");
  /** All that have been run here. */
  readonly programs: Program<unknown>[] = [];
  readonly #wrap: (command: Command) => Command;

  constructor(wrap: (command: Command) => Command) {
    this.#wrap = wrap;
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
  run<Event>(command: Command): Program<Event> {
    const { program, args, env } = this.#wrap(command);
    const [executable = "", ...rest] = [...program, ...args];
    const base = { HOME: this.path, TMPDIR: join(this.path, "tmp"), PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, DO_NOT_TRACK: "1" };
    const started = new Program<Event>(spawn(executable, rest, { cwd: this.project, env: { ...base, ...env }, detached: true }));
    this.programs.push(started);
    return started;
  }
}
