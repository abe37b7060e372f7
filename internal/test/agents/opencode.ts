// opencode, as a server that is driven over its HTTP API.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { type Agent, apiKey, believedWindow, type Home, installed, modelName, type Program } from "./agent.ts";
import { type Call, type Request, type SideCall, textOf } from "./model.ts";

interface Reply {
  info: { error?: unknown };
  parts: { type: string; text?: string }[];
}

const model = { providerID: "gateway", modelID: modelName };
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

  constructor(home: Home, baseURL: string) {
    this.#home = home;
    const models = { [modelName]: { limit: { context: believedWindow, output: 4000 } } };
    const gateway = { npm: "@ai-sdk/openai-compatible", options: { baseURL, apiKey }, models };
    home.write(".config/opencode/opencode.json", { provider: { gateway }, model: `gateway/${modelName}`, enabled_providers: ["gateway"] });
  }

  async #serve(): Promise<void> {
    const env = { OPENCODE_PURE: "1", ...Object.fromEntries(switchedOff.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])) };
    this.#program = this.#home.run(executable(), ["serve", "--hostname=127.0.0.1", "--port=0"], env);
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

  delegateCalls(tasks: string[]): Call[] {
    return tasks.map((prompt) => ({ name: "task", args: { description: "Check one file", prompt, subagent_type: "general" } }));
  }

  sideCall(request: Request): SideCall | undefined {
    if (request.tools?.length) return undefined;
    return { kind: /\btitle\b/.test(textOf(request.messages[0]).slice(0, 100)) ? "title" : "summary" };
  }
}
