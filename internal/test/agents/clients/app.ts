// A program of ../apps, which uses an SDK. To `pipeline run` it is any command.
import { readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Call } from "../script.ts";
import { apiKey, type Client, installed } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

export class App implements Client {
  readonly #home: Home;
  readonly #env: Record<string, string>;
  #program!: Program<{ shown: string }>;

  constructor(name: string, home: Home, provider: string) {
    this.#home = home;
    this.#env = { OPENAI_BASE_URL: `${provider}/v1`, OPENAI_API_KEY: apiKey, OPENAI_AGENTS_DISABLE_TRACING: "1" };
    home.write("project/app.mts", readFileSync(new URL(`../apps/${name}.ts`, import.meta.url), "utf8"));
    symlinkSync(resolve(installed()), join(home.project, "node_modules"));
  }

  async start(): Promise<void> {
    this.#program = this.#home.run({ name: "app", program: [process.execPath, "app.mts"], args: [], env: this.#env });
  }

  stop(): Promise<void> {
    return this.#program.finish();
  }

  async say(prompt: string): Promise<string> {
    return (await this.#program.ask({ prompt }, () => true)).shown;
  }

  sessionKey(): undefined {}

  readCall(path: string): Call {
    return { name: "read", args: { path } };
  }

  sideCall(): undefined {}
}
