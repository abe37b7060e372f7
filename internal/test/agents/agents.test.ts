// scripts/agents-e2e runs this. Each pair of a client and a backend has a home, a data folder and a model of its own.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { checkOutcome } from "./checks.ts";
import type { Client } from "./clients/agent.ts";
import { App } from "./clients/app.ts";
import { Claude } from "./clients/claude.ts";
import { Codex } from "./clients/codex.ts";
import { Opencode } from "./clients/opencode.ts";
import { Pi } from "./clients/pi.ts";
import { Qwen } from "./clients/qwen.ts";
import type { ApiName } from "./model/api.ts";
import { playAgent, playApp } from "./scenarios.ts";
import { type Cast, Stage } from "./stage.ts";

const apiWords: Record<ApiName, string> = { openai: "chat", anthropic: "messages", responses: "responses" };
const suites = new Map<string, () => void>();

/** Adds a suite for each backend. The first has the client's own API, and the others are named like `codex-on-chat`. */
function add<C extends Client>(
  client: string,
  backends: [ApiName, ...ApiName[]],
  newClient: Cast<C>["newClient"],
  play: (stage: Stage<C>) => void,
) {
  const [api] = backends;
  for (const backend of backends) {
    const name = backend === api ? client : `${client}-on-${apiWords[backend]}`;
    suites.set(name, () => {
      const stage = new Stage({ name, newClient, api, backend });
      before(() => stage.open());
      after(() => stage.close());
      play(stage);
      checkOutcome(stage);
    });
  }
}

add("claude-code", ["anthropic", "openai", "responses"], (home, provider) => new Claude(home, provider), playAgent);
add(
  "codex",
  ["responses", "openai", "anthropic"],
  (home, provider, backend) => new Codex(home, provider, backend !== "anthropic"),
  playAgent,
);
add("pi", ["openai"], (home, provider) => new Pi(home, provider), playAgent);
add("opencode", ["openai"], (home, provider) => new Opencode(home, provider), playAgent);
add("qwen-code", ["openai"], (home, provider) => new Qwen(home, provider), playAgent);
for (const name of ["ai", "openai-agents"]) add(name, ["responses", "openai"], (home, provider) => new App(name, home, provider), playApp);

for (const name of process.env.AGENTS?.match(/\S+/g) ?? suites.keys()) {
  const suite = suites.get(name);
  assert.ok(suite, `${name} is not one of ${[...suites.keys()].join(", ")}`);
  describe(name, suite);
}
