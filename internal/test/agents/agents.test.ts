// scripts/agents-e2e runs this. Each pair of a client and a backend has a home, a data folder and a model of its own.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { checkOutcome } from "./checks.ts";
import type { Agent, Client } from "./clients/agent.ts";
import { App } from "./clients/app.ts";
import { Claude } from "./clients/claude.ts";
import { Codex } from "./clients/codex.ts";
import { Opencode } from "./clients/opencode.ts";
import { Pi } from "./clients/pi.ts";
import { Qwen } from "./clients/qwen.ts";
import type { ApiName } from "./model/api.ts";
import { playRecall } from "./recall.ts";
import { playAgent, playApp, playLongRun } from "./scenarios.ts";
import { type Cast, Stage } from "./stage.ts";

const apiWords: Record<ApiName, string> = { openai: "chat", anthropic: "messages", responses: "responses" };
const suites = new Map<string, () => void>();

type Play<C extends Client> = (stage: Stage<C>) => void;

function add<C extends Client>(cast: Cast<C>, play: Play<C>): void {
  suites.set(cast.name, () => {
    const stage = new Stage(cast);
    before(() => stage.open());
    after(() => stage.close());
    play(stage);
    if (!cast.engine) checkOutcome(stage);
  });
}

/** Adds a suite on the client's own API, and one for each other backend, named like `codex-on-chat`. */
function addOnEach<C extends Client>(client: Omit<Cast<C>, "backend">, play: Play<C>, ...others: ApiName[]): void {
  add({ ...client, backend: client.api }, play);
  for (const backend of others) add({ ...client, name: `${client.name}-on-${apiWords[backend]}`, backend }, play);
}

const claude: Omit<Cast<Agent>, "backend"> = { name: "claude-code", api: "anthropic", newClient: (home, url) => new Claude(home, url) };
const codex: typeof claude = {
  name: "codex",
  api: "responses",
  newClient: (home, url, backend) => new Codex(home, url, backend !== "anthropic"),
};

addOnEach(claude, playAgent, "openai", "responses");
addOnEach(codex, playAgent, "openai", "anthropic");
for (const agent of [claude, codex]) {
  add({ ...agent, name: `${agent.name}-unknown-window`, backend: agent.api, hidesWindow: true }, playLongRun);
  add({ ...agent, name: `${agent.name}-recall`, backend: agent.api, engine: "recall" }, playRecall);
}
for (const [name, Driver] of Object.entries({ pi: Pi, opencode: Opencode, "qwen-code": Qwen })) {
  addOnEach<Agent>({ name, api: "openai", newClient: (home, url) => new Driver(home, url) }, playAgent);
}
for (const name of ["ai", "openai-agents"]) {
  addOnEach({ name, api: "responses", newClient: (home, url) => new App(name, home, url) }, playApp, "openai");
}

for (const name of process.env.AGENTS?.match(/\S+/g) ?? suites.keys()) {
  const suite = suites.get(name);
  assert.ok(suite, `${name} is not one of ${[...suites.keys()].join(", ")}`);
  describe(name, suite);
}
