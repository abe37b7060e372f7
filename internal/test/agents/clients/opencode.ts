// opencode, as a server that is driven over its HTTP API.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import type { Request } from "../model/api.ts";
import type { SideCall } from "../model/model.ts";
import { type Call, calling, reportOf, type Step, type Turn } from "../script.ts";
import { type Agent, apiKey, believedWindow, installed, modelName } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

interface Reply {
  info: { error?: unknown };
  parts: { type: string; text?: string }[];
}

const model = { providerID: "plant", modelID: modelName };
const switchedOff = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];

/** The package's install script would pick the binary. The baseline build, where there is one, runs on any processor. */
function executable(): string {
  const path = (suffix: string) => installed(`opencode-linux-${process.arch}${suffix}`, "bin/opencode");
  return existsSync(path("-baseline")) ? path("-baseline") : path("");
}

export class Opencode implements Agent {
  readonly #home: Home;
  #program!: Program<unknown>;
  #url = "";
  #session = "";

  constructor(home: Home, provider: string) {
    this.#home = home;
    const models = { [modelName]: { limit: { context: believedWindow, output: 4000 } } };
    const plant = { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${provider}/v1`, apiKey }, models };
    home.write(".config/opencode/opencode.json", { provider: { plant }, model: `plant/${modelName}`, enabled_providers: ["plant"] });
  }

  async #serve(): Promise<void> {
    const env = { OPENCODE_PURE: "1", ...Object.fromEntries(switchedOff.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])) };
    this.#program = this.#home.run({ name: "opencode", program: [executable()], args: ["serve", "--hostname=127.0.0.1", "--port=0"], env });
    this.#url = await this.#program.waitFor("opencode's address", () => /listening on (http:\S+)/.exec(this.#program.output)?.[1]);
  }

  async #post<T>(path: string, body: object = {}): Promise<T> {
    const headers = { "content-type": "application/json" };
    const signal = AbortSignal.timeout(120_000);
    const response = await fetch(this.#url + path, { method: "POST", headers, body: JSON.stringify(body), signal });
    const text = await response.text();
    assert.ok(response.ok, `${text}\n${this.#program.output}`);
    return JSON.parse(text);
  }

  async start(): Promise<void> {
    await this.#serve();
    await this.newConversation();
  }

  async resume(): Promise<void> {
    await this.stop();
    await this.#serve();
  }

  async newConversation(): Promise<void> {
    this.#session = (await this.#post<{ id: string }>("/session")).id;
  }

  stop(): Promise<void> {
    this.#program.kill("SIGTERM");
    return this.#program.finish();
  }

  async say(text: string): Promise<string> {
    const { info, parts } = await this.#post<Reply>(`/session/${this.#session}/message`, { model, parts: [{ type: "text", text }] });
    return info.error ? JSON.stringify(info.error) : parts.map((part) => (part.type === "text" ? part.text : "")).join("");
  }

  async abort(): Promise<void> {
    await this.#post(`/session/${this.#session}/abort`);
  }

  async compact(): Promise<void> {
    await this.#post(`/session/${this.#session}/summarize`, model);
  }

  sessionKey(): string {
    return `opencode/${this.#session}`;
  }

  readCall(filePath: string): Call {
    return { name: "read", args: { filePath } };
  }

  delegate(tasks: Turn[]): Step[] {
    const settings = { description: "Check one file", subagent_type: "general" };
    return [
      { text: "", calls: tasks.map((task) => calling({ name: "task", args: { ...settings, prompt: task.prompt } }, reportOf(task))) },
    ];
  }

  sideCall(request: Request): SideCall | undefined {
    if (request.tools.length > 0) return undefined;
    return { kind: /\btitle\b/.test(request.messages[0]?.text.slice(0, 100) ?? "") ? "title" : "summary" };
  }
}
