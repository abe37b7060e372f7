// The real OpenClaw, offline, with a state folder of its own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { zstdDecompressSync } from "node:zlib";
import { newFolder, type Process, start, until } from "../../../internal/test/testjs/gateway.ts";

const folder = process.env.OPENCLAW_PACKAGE ?? "";
const entry = join(folder, "openclaw.mjs");
const token = "token-of-this-test";
/** A start takes 8 to 18 s on an idle machine, and minutes on a busy one. */
const startMs = 300_000;
const switches = ["NO_AUTO_UPDATE", "DISABLE_BONJOUR", "OFFLINE", "NO_RESPAWN", "SKIP_CHANNELS"];

export const providerKey = "sk-the-provider-key-0123456789";

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function finished(child: Process): Promise<string> {
  assert.equal(await child.exited, 0, child.output());
  return child.output();
}

export class OpenClaw {
  readonly #home = newFolder();
  readonly #state = join(this.#home, "state");
  #port = 0;
  #gateway: Process | undefined;

  async configure(modelUrl: string): Promise<void> {
    this.#port = await freePort();
    const workspace = join(this.#home, "workspace");
    for (const path of [workspace, this.#state]) mkdirSync(path);
    writeFileSync(join(workspace, "note.txt"), "The note says: water the ferns.\n");
    const off = { enabled: false };
    const provider = {
      baseUrl: modelUrl,
      apiKey: providerKey,
      api: "openai-completions",
      models: [{ id: "m", name: "m", contextWindow: 128_000, maxTokens: 4096 }],
    };
    const http = { endpoints: { chatCompletions: { enabled: true } } };
    const config = {
      gateway: { mode: "local", bind: "loopback", port: this.#port, auth: { mode: "token", token }, controlUi: off, http },
      models: { mode: "replace", catalogRefresh: off, providers: { test: provider } },
      agents: {
        defaults: {
          ...{ model: { primary: "test/m" }, utilityModel: "", workspace, skipBootstrap: true, heartbeat: { every: "0m" } },
          compaction: { mode: "default", keepRecentTokens: 20, memoryFlush: off },
        },
      },
      plugins: { slots: { memory: "none" } },
      logging: { file: join(this.#home, "openclaw.log") },
      ...{ update: { checkOnStart: false, auto: off }, telemetry: off, cron: off, browser: off, discovery: { mdns: { mode: "off" } } },
    };
    writeFileSync(join(this.#state, "openclaw.json"), JSON.stringify(config));
  }

  #run(args: string[], cwd = this.#home): Process {
    const env = { HOME: this.#home, OPENCLAW_STATE_DIR: this.#state, DO_NOT_TRACK: "1" };
    return start(process.execPath, args, { ...env, ...Object.fromEntries(switches.map((name) => [`OPENCLAW_${name}`, "1"])) }, cwd);
  }

  command(...args: string[]): Promise<string> {
    return finished(this.#run([entry, ...args]));
  }

  /** Calls as the operator. The command line asks for fewer rights than a reset needs. */
  async call(method: string, params: object): Promise<string> {
    const script = `const { callGatewayFromCli } = await import("openclaw/plugin-sdk/gateway-runtime");
      const [method, params] = process.argv.slice(1);
      console.log(JSON.stringify(await callGatewayFromCli(method, { json: true, timeout: "60000" }, JSON.parse(params), { scopes: ["operator.admin"] })));
      process.exit();`;
    return finished(this.#run(["--input-type=module", "-e", script, method, JSON.stringify(params)], folder));
  }

  async start(): Promise<void> {
    let exited = false;
    this.#gateway = this.#run([entry, "gateway"]);
    void this.#gateway.exited.then(() => (exited = true));
    await until("OpenClaw to be ready", async () => exited || (await fetch(`http://127.0.0.1:${this.#port}/readyz`)).ok, startMs);
    assert.ok(!exited, this.output);
  }

  async kill(): Promise<void> {
    await this.#gateway?.stop("SIGKILL");
  }

  get output(): string {
    return this.#gateway?.output() ?? "";
  }

  /** Returns the reply, or nothing if the turn failed. */
  async say(key: string, content: string): Promise<string | undefined> {
    const response = await fetch(`http://127.0.0.1:${this.#port}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", "x-openclaw-session-key": key },
      body: JSON.stringify({ model: "openclaw", messages: [{ role: "user", content }] }),
    });
    const body = (await response.json()) as { choices?: { message: { content: string } }[] };
    return body.choices?.[0]?.message.content;
  }

  /** The rows of the one session, straight from the database. */
  transcript(): { type: string; id: string; summary?: string }[] {
    const database = new DatabaseSync(join(this.#state, "agents/main/agent/openclaw-agent.sqlite"), { readOnly: true });
    try {
      const rows = database.prepare("select event_json, event_zstd from transcript_events order by seq").all();
      return rows.map((row) => JSON.parse(String(row.event_json ?? zstdDecompressSync(row.event_zstd as Uint8Array))));
    } finally {
      database.close();
    }
  }
}
