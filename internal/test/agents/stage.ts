// One client, its provider and the gateway between them, with the moves that scenarios are made of.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Gateway, until } from "../testjs/gateway.ts";
import { apiKey, type Client, modelName } from "./clients/agent.ts";
import { Home } from "./clients/home.ts";
import { Launcher } from "./launcher.ts";
import type { ApiName } from "./model/api.ts";
import { Model } from "./model/model.ts";
import type { Exchange } from "./proxy.ts";
import { type Conversation, calling, newMark, newTurn, prose, type Step } from "./script.ts";
import { readSessions, type Session } from "./sessions.ts";

/** The model's real window, which no client is told of. */
export const contextWindow = 64_000;

export interface Cast<C extends Client> {
  name: string;
  /** `provider` is the origin that the client's own settings name. */
  newClient(home: Home, provider: string, backend: ApiName): C;
  /** The API that the client speaks. */
  api: ApiName;
  backend: ApiName;
  /** The gateway is not told of the window either, and has to learn it from the provider's refusals. */
  hidesWindow?: boolean;
  engine?: string;
}

export class Stage<C extends Client> {
  readonly cast: Cast<C>;
  readonly conversations: Conversation[] = [];
  readonly model: Model;
  readonly launcher = new Launcher();
  readonly proxy = this.launcher.proxy;
  readonly home = new Home((command) => this.launcher.wrap(command));
  /** The key that the model takes: the client's own, unless `--upstream` replaces its provider. */
  readonly key: string;
  client!: C;
  current!: Conversation;
  /** The request that the user stopped. */
  aborted: Exchange | undefined;
  /** A gateway on the same data folder, and what it has. Both are set once the client has ended. */
  reader!: Gateway;
  sessions: Session[] = [];

  constructor(cast: Cast<C>) {
    this.cast = cast;
    this.key = cast.api === cast.backend ? apiKey : "sk-made-up-for-the-upstream";
    this.model = new Model(cast.backend, { key: this.key, window: contextWindow }, this.conversations);
  }

  async open(): Promise<void> {
    const provider = await this.model.listen(() => this.client);
    const flags = this.cast.hidesWindow ? [] : [`--context-window=${contextWindow}`];
    if (this.cast.engine) flags.push(`--engine=${this.cast.engine}`);
    if (this.cast.api === this.cast.backend) {
      await this.launcher.open(flags, {});
    } else {
      const upstream = [`--upstream=${provider}/v1`, `--upstream-api=${this.cast.backend}`, `--model=${modelName}`];
      await this.launcher.open([...flags, ...upstream], { PIPELINE_UPSTREAM_KEY: this.key });
    }
    this.client = this.cast.newClient(this.home, provider, this.cast.backend);
    await this.client.start();
    this.begin("the first conversation");
  }

  /** Ends the client, and reads what the gateway stored. */
  async finish(): Promise<void> {
    await this.quiet();
    await this.client.stop();
    this.reader = await this.launcher.serveData();
    this.sessions = await readSessions(this.reader);
  }

  async close(): Promise<void> {
    if (process.env.AGENTS_RECORD) this.#record(process.env.AGENTS_RECORD);
    await Promise.all([this.reader?.stop(), this.client?.stop()]);
  }

  #record(folder: string): void {
    const path = (part: string) => join(folder, `${this.cast.name}.${part}`);
    const write = (part: string, rows: object[]) =>
      writeFileSync(path(`${part}.jsonl`), rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
    mkdirSync(folder, { recursive: true });
    write("client", this.proxy.exchanges);
    write("model", this.model.received);
    write("sessions", this.sessions);
    writeFileSync(path("log"), this.output());
  }

  /** What `pipeline run` and the client have printed, besides the client's events. */
  output(): string {
    return this.home.programs.map((program) => program.output).join("");
  }

  newConversation(name: string, more: Partial<Conversation>): Conversation {
    const conversation = { name, turns: [], compactions: 0, ...more };
    this.conversations.push(conversation);
    return conversation;
  }

  /** Takes the conversation that the client has just begun for the current one. */
  begin(name: string): void {
    this.current = this.newConversation(name, { key: this.client.sessionKey() });
  }

  /** A reply that reads new files, one of each length in lines. */
  reading(...lengths: number[]): Step {
    const calls = lengths.map((lines) => {
      const mark = newMark("file");
      const path = this.home.write(`project/notes${mark.slice(-4)}.txt`, `${mark}\n${prose(lines)}\n`);
      return calling(this.client.readCall(path), [mark]);
    });
    return { text: "", calls };
  }

  async say(request: string, ...steps: Step[]): Promise<void> {
    const turn = newTurn(this.current, request, steps);
    const shown = await this.client.say(turn.prompt);
    assert.equal(shown.trim(), steps.at(-1)?.text);
  }

  /** Waits out the side calls that follow a turn. */
  async quiet(): Promise<void> {
    const { exchanges } = this.proxy;
    await until("the client's requests to end", async () => {
      const count = exchanges.length;
      await sleep(500);
      return exchanges.length === count && exchanges.every((exchange) => exchange.state !== "open");
    });
  }
}
