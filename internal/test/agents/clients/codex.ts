// Codex with its default model, as a server that is driven by JSON-RPC.
import assert from "node:assert/strict";
import type { Request } from "../model/api.ts";
import type { SideCall } from "../model/model.ts";
import { type Call, calling, marksIn, reportOf, type Step, type Turn } from "../script.ts";
import { type Agent, apiKey, installed } from "./agent.ts";
import type { Home } from "./home.ts";
import type { Program } from "./program.ts";

interface Event {
  id?: number;
  method?: string;
  result?: { thread?: { id: string }; turn?: { id: string } };
  error?: unknown;
  params?: { threadId?: string; item?: { type: string; text?: string; tool?: string }; turn?: { id: string; error: unknown } };
}

const processor = process.arch === "x64" ? "x86_64" : "aarch64";
const executable = installed(`@openai/codex-linux-${process.arch}/vendor/${processor}-unknown-linux-musl/bin/codex`);

// The test's namespace confines the commands, and Codex's own sandbox cannot always start inside it.
const settings = `check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
features = { apps = false, plugins = false, daemon_auto_start = false }
`;

export class Codex implements Agent {
  readonly preamble = /<environment_context>/;
  readonly #home: Home;
  #program!: Program<Event>;
  #requests = 0;
  #thread = "";

  /** Signed out, it is given a provider of the gateway's, with which it writes its own summaries. */
  constructor(home: Home, provider: string, isSignedIn: boolean) {
    this.#home = home;
    home.write(".codex/config.toml", `openai_base_url = "${provider}/v1"\n${settings}`);
    if (isSignedIn) home.write(".codex/auth.json", { auth_mode: "apikey", OPENAI_API_KEY: apiKey });
  }

  async #serve(): Promise<void> {
    this.#program = this.#home.run({ name: "codex", program: [executable], args: ["app-server"], env: {} });
    await this.#call("initialize", { clientInfo: { name: "agents-e2e", version: "1" } });
    this.#program.tell({ method: "initialized" });
  }

  async #call(method: string, params: object): Promise<Event["result"]> {
    const id = ++this.#requests;
    const { result, error } = await this.#program.ask({ id, method, params }, (event) => event.id === id && !event.method);
    assert.ok(result, JSON.stringify(error));
    return result;
  }

  /** What the current thread has reported by a method, from an event on. */
  #reported(method: string, from = 0): NonNullable<Event["params"]>[] {
    return this.#program.events
      .slice(from)
      .flatMap((event) => (event.method === method && event.params?.threadId === this.#thread ? [event.params] : []));
  }

  /** Makes a call that starts a turn, and returns that turn's error or its last words. */
  async #turn(method: string, params: object): Promise<string> {
    const from = this.#program.events.length;
    await this.#call(method, { threadId: this.#thread, ...params });
    const { turn } = await this.#program.waitFor("the turn's end", () => this.#reported("turn/completed", from)[0]);
    if (turn?.error) return JSON.stringify(turn.error);
    return this.#reported("item/completed", from).findLast(({ item }) => item?.type === "agentMessage")?.item?.text ?? "";
  }

  async start(): Promise<void> {
    await this.#serve();
    await this.newConversation();
  }

  async resume(): Promise<void> {
    await this.stop();
    await this.#serve();
    await this.#call("thread/resume", { threadId: this.#thread });
  }

  async newConversation(config: object = {}): Promise<void> {
    this.#thread = (await this.#call("thread/start", { config }))?.thread?.id ?? "";
  }

  newShortConversation(tokens: number): Promise<void> {
    return this.newConversation({ model_auto_compact_token_limit: tokens });
  }

  stop(): Promise<void> {
    return this.#program.finish();
  }

  say(text: string): Promise<string> {
    return this.#turn("turn/start", { input: [{ type: "text", text }] });
  }

  async abort(): Promise<void> {
    await this.#call("turn/interrupt", { threadId: this.#thread, turnId: this.#reported("turn/started").at(-1)?.turn?.id });
  }

  async compact(): Promise<void> {
    assert.equal(await this.#turn("thread/compact/start", {}), "");
  }

  sessionKey(): string {
    return `codex/${this.#thread}`;
  }

  /** Its one tool runs JavaScript, which can call the others. */
  readCall(path: string): Call {
    const command = { cmd: `cat ${path}`, login: false };
    return {
      name: "exec",
      args: `// @exec: {"yield_time_ms": 60000}\ntext((await tools.exec_command(${JSON.stringify(command)})).output);`,
    };
  }

  /** A report is a message that can cut a reply short. So each sub-agent reports only once the parent waits for it. */
  delegate(tasks: Turn[]): Step[] {
    const waits = () => this.#reported("item/started").filter(({ item }) => item?.tool === "wait").length;
    const spawns = tasks.map((task, n) => {
      const spawn = { text: "", calls: [calling({ name: "spawn_agent", args: { task_name: `helper${n}`, message: task.prompt } })] };
      task.conversation.forksAt = spawn;
      Object.assign(task.steps.at(-1) ?? {}, { waitsFor: () => waits() > n });
      return spawn;
    });
    const wait = { name: "wait_agent", args: { timeout_ms: 60_000 } };
    return [...spawns, ...tasks.map((task) => ({ text: "", calls: [calling(wait)], brings: reportOf(task) }))];
  }

  sideCall(request: Request): SideCall | undefined {
    // Where the provider does not compact, Codex or the gateway asks for a summary in a last message.
    const latest = request.messages.at(-1);
    const asksInWords = latest?.role === "user" && /\bsummary\b/.test(latest.text) && marksIn(latest.text).length === 0;
    return request.compacts || asksInWords ? { kind: "summary" } : undefined;
  }
}
