// pi, in its RPC mode. Its sub-agents come from the example extension in its package.
import assert from "node:assert/strict";
import type { Request } from "../model/api.ts";
import type { SideCall } from "../model/model.ts";
import { type Call, calling, reportOf, type Step, type Turn } from "../script.ts";
import { type Agent, apiKey, believedWindow, installed, modelName } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

interface Event {
  type: string;
  command?: string;
  success?: boolean;
  error?: string;
  message?: { role: string; content: { text?: string }[]; errorMessage?: string };
}

const folder = installed("@earendil-works/pi-coding-agent");

export class Pi implements Agent {
  readonly #home: Home;
  #program!: Program<Event>;

  constructor(home: Home, provider: string) {
    this.#home = home;
    const models = [{ id: modelName, contextWindow: believedWindow, maxTokens: 4000 }];
    home.write(".pi/agent/models.json", { providers: { plant: { baseUrl: `${provider}/v1`, apiKey, api: "openai-completions", models } } });
    // By default pi keeps the last 20,000 tokens, and would find nothing to summarise in a short conversation.
    home.write(".pi/agent/settings.json", { compaction: { keepRecentTokens: 600 } });
    home.write(".pi/agent/agents/helper.md", "---\nname: helper\ndescription: Does one small job\n---\nDo the job, and report briefly.\n");
  }

  async start(...flags: string[]): Promise<void> {
    const extension = `${folder}/examples/extensions/subagent/index.ts`;
    const args = ["--mode", "rpc", "--provider", "plant", "--model", modelName, "--extension", extension, ...flags];
    const env = { PI_OFFLINE: "1", PI_SKIP_VERSION_CHECK: "1", PI_TELEMETRY: "0" };
    this.#program = this.#home.run({ name: "pi", program: [process.execPath, `${folder}/dist/bundle/cli.js`], args, env });
    await this.#command("get_state");
  }

  async #command(type: string): Promise<void> {
    const response = await this.#program.ask({ type }, (event) => event.type === "response" && event.command === type);
    assert.ok(response.success, response.error);
  }

  async resume(): Promise<void> {
    await this.stop();
    await this.start("--continue");
  }

  newConversation(): Promise<void> {
    return this.#command("new_session");
  }

  stop(): Promise<void> {
    return this.#program.finish();
  }

  async say(prompt: string): Promise<string> {
    const isEnd = (event: Event) => event.type === "agent_settled" || event.success === false;
    const end = await this.#program.ask({ type: "prompt", message: prompt }, isEnd);
    const last = this.#program.events.findLast((event) => event.type === "message_end" && event.message?.role === "assistant")?.message;
    return end.error ?? last?.errorMessage ?? last?.content.map((block) => block.text ?? "").join("") ?? "";
  }

  abort(): Promise<void> {
    return this.#command("abort");
  }

  compact(): Promise<void> {
    return this.#command("compact");
  }

  sessionKey(): undefined {}

  readCall(path: string): Call {
    return { name: "read", args: { path } };
  }

  delegate(tasks: Turn[]): Step[] {
    const args = { tasks: tasks.map((task) => ({ agent: "helper", task: task.prompt })) };
    return [{ text: "", calls: [calling({ name: "subagent", args }, tasks.flatMap(reportOf))] }];
  }

  sideCall(request: Request): SideCall | undefined {
    return request.tools.length > 0 ? undefined : { kind: "summary" };
  }
}
