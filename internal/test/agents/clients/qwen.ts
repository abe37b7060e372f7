// qwen-code, with lines of JSON on its input and output.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Request } from "../model/api.ts";
import type { SideCall } from "../model/model.ts";
import { type Call, calling, reportOf, type Step, type Turn } from "../script.ts";
import { type Agent, apiKey, believedWindow, installed, modelName } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

interface Event {
  type: string;
  result?: string;
  error?: unknown;
  response?: { request_id: string; subtype: string };
}

export class Qwen implements Agent {
  readonly #home: Home;
  readonly #baseUrl: string;
  #program!: Program<Event>;

  constructor(home: Home, provider: string) {
    this.#home = home;
    this.#baseUrl = `${provider}/v1`;
    home.write(".qwen/settings.json", {
      general: { enableAutoUpdate: false },
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      security: { auth: { selectedType: "openai" } },
      model: { generationConfig: { contextWindowSize: believedWindow } },
    });
  }

  async start(...flags: string[]): Promise<void> {
    const args = ["--input-format=stream-json", "--output-format=stream-json", ...flags];
    const env = { OPENAI_BASE_URL: this.#baseUrl, OPENAI_API_KEY: apiKey, OPENAI_MODEL: modelName };
    this.#program = this.#home.run({
      name: "qwen",
      program: [process.execPath, installed("@qwen-code/qwen-code/cli-entry.js")],
      args,
      env,
    });
    await this.#control("initialize");
  }

  async #control(subtype: string): Promise<void> {
    const id = randomUUID();
    const command = { type: "control_request", request_id: id, request: { subtype } };
    const { response } = await this.#program.ask(command, (event) => event.response?.request_id === id);
    assert.equal(response?.subtype, "success", JSON.stringify(response));
  }

  async resume(): Promise<void> {
    await this.stop();
    await this.start("--continue");
  }

  async newConversation(): Promise<void> {
    await this.stop();
    await this.start();
  }

  stop(): Promise<void> {
    return this.#program.finish();
  }

  async say(content: string): Promise<string> {
    const end = await this.#program.ask({ type: "user", message: { role: "user", content } }, (event) => event.type === "result");
    return end.result ?? JSON.stringify(end.error);
  }

  abort(): Promise<void> {
    return this.#control("interrupt");
  }

  async compact(): Promise<void> {
    assert.match(await this.say("/compress"), /compressed/i);
  }

  sessionKey(): undefined {}

  readCall(path: string): Call {
    return { name: "read_file", args: { file_path: path } };
  }

  delegate(tasks: Turn[]): Step[] {
    const settings = { description: "Check one file", subagent_type: "general-purpose", run_in_background: false };
    return [
      { text: "", calls: tasks.map((task) => calling({ name: "agent", args: { ...settings, prompt: task.prompt } }, reportOf(task))) },
    ];
  }

  sideCall(request: Request): SideCall | undefined {
    const tools = request.tools.map((tool) => tool.name);
    if (tools.includes("respond_in_schema")) return { kind: "safety", call: { name: "respond_in_schema", args: { shouldBlock: false } } };
    // The instruction to compact is the last message, or the system prompt if the agent's own one is not reused.
    const asksForSnapshot = [request.messages[0], request.messages.at(-1)].some((message) => message?.text.includes("<state_snapshot>"));
    if (asksForSnapshot) return { kind: "summary", wrap: (text) => `<state_snapshot>\n${text}\n</state_snapshot>` };
    if (/\bmemory\b/i.test(request.messages[0]?.text.slice(0, 200) ?? "")) return { kind: "memory" };
    return undefined;
  }
}
