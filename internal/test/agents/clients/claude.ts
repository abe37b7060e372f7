// Claude Code, with lines of JSON on its input and output.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Request } from "../model/api.ts";
import type { SideCall } from "../model/model.ts";
import { type Call, calling, reportOf, type Step, type Turn } from "../script.ts";
import { type Agent, apiKey, installed } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

interface Event {
  type: string;
  subtype?: string;
  result?: string;
  response?: { request_id: string; subtype: string };
}

const switchedOn = [
  "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
  "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
  "DISABLE_AUTOUPDATER",
  "DISABLE_ERROR_REPORTING",
  "DISABLE_TELEMETRY",
];

export class Claude implements Agent {
  readonly #home: Home;
  readonly #env: Record<string, string>;
  #program!: Program<Event>;
  #session = "";

  constructor(home: Home, provider: string) {
    this.#home = home;
    this.#env = { ANTHROPIC_BASE_URL: provider, ANTHROPIC_API_KEY: apiKey, ...Object.fromEntries(switchedOn.map((name) => [name, "1"])) };
  }

  async #run(...flags: string[]): Promise<void> {
    const streams = ["--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];
    const args = [...streams, "--permission-mode=manual", "--allowed-tools=Read,Agent", ...flags];
    this.#program = this.#home.run({
      name: "claude",
      program: [installed(`@anthropic-ai/claude-code-linux-${process.arch}/claude`)],
      args,
      env: this.#env,
    });
    await this.#control("initialize");
  }

  async #control(subtype: string): Promise<void> {
    const id = randomUUID();
    const command = { type: "control_request", request_id: id, request: { subtype } };
    const { response } = await this.#program.ask(command, (event) => event.response?.request_id === id);
    assert.equal(response?.subtype, "success", JSON.stringify(response));
  }

  start(): Promise<void> {
    this.#session = randomUUID();
    return this.#run(`--session-id=${this.#session}`);
  }

  async resume(): Promise<void> {
    await this.stop();
    await this.#run("--continue");
    // This counts the tokens of each part of the prompt.
    assert.match(await this.say("/context"), /Context Usage/);
  }

  async newConversation(): Promise<void> {
    await this.stop();
    await this.start();
  }

  newShortConversation(tokens: number): Promise<void> {
    // The share is of the window less what it keeps for a summary.
    Object.assign(this.#env, { CLAUDE_CODE_AUTO_COMPACT_WINDOW: "120000", CLAUDE_AUTOCOMPACT_PCT_OVERRIDE: String(tokens / 1000) });
    return this.newConversation();
  }

  stop(): Promise<void> {
    return this.#program.finish();
  }

  async say(content: string): Promise<string> {
    const end = await this.#program.ask({ type: "user", message: { role: "user", content } }, (event) => event.type === "result");
    return end.result ?? JSON.stringify(end);
  }

  abort(): Promise<void> {
    return this.#control("interrupt");
  }

  async compact(): Promise<void> {
    const from = this.#program.events.length;
    const shown = await this.say("/compact");
    const hasCompacted = this.#program.events.slice(from).some((event) => event.subtype === "compact_boundary");
    assert.ok(hasCompacted, shown);
  }

  sessionKey(): string {
    return `claude-code/${this.#session}`;
  }

  readCall(path: string): Call {
    return { name: "Read", args: { file_path: path } };
  }

  delegate(tasks: Turn[]): Step[] {
    const settings = { description: "Check one file", subagent_type: "general-purpose", run_in_background: false };
    return [
      { text: "", calls: tasks.map((task) => calling({ name: "Agent", args: { ...settings, prompt: task.prompt } }, reportOf(task))) },
    ];
  }

  sideCall(request: Request): SideCall | undefined {
    if (request.tools.length === 0) return { kind: "title", wrap: (title) => JSON.stringify({ title }) };
    // The instruction to compact ends the history. Later prompts quote the summary without its tags.
    const latest = request.messages.findLast((message) => message.role === "user");
    if (latest?.text.includes("<summary>")) return { kind: "summary", wrap: (text) => `<summary>\n${text}\n</summary>` };
    return undefined;
  }
}
