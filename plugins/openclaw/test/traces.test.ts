// Replays calls recorded from the real OpenClaw. The traces are outside the repository, beside TURNPIPE_DATA.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { serve } from "../../../internal/test/testjs/gateway.ts";
import { Engine } from "../src/engine.ts";
import type { Message } from "../src/host.ts";
import { stampOf } from "../src/messages.ts";
import { Transcripts } from "./transcripts.ts";

const folder = process.env.TURNPIPE_DATA && join(process.env.TURNPIPE_DATA, "../openclaw/traces");
const gateway = await serve();
after(() => gateway.stop());

/** A trace has words for what JSON cannot hold. The configuration, which holds provider keys, is one. */
function revive(_: string, value: unknown) {
  if (value === "<undefined>") return undefined;
  if (value === "<AbortSignal aborted=false>") return new AbortController().signal;
  if (typeof value === "string" && value.startsWith("<OpenClawConfig")) return { apiKey: "sk-secret" };
  return value instanceof Object && "<Set>" in value ? new Set(value["<Set>"] as string[]) : value;
}

async function replay(path: string) {
  const lines = readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line, revive));
  const store = new Transcripts();
  const bridge = store.bridge({ urls: [gateway.url], timeoutMs: 60_000 });
  const engines = new Map<number, Engine>();
  const committed = new Set(lines.flatMap((line) => (line.call === "commitTurn" ? line.params.messages.map(stampOf) : [])));

  // The traces lack the transcript, which is rebuilt from the messages that they show.
  function record(key: string, messages: Message[]) {
    const known = new Set(store.rows(key).map((row) => row.message && stampOf(row.message)));
    for (const message of messages) if (!known.has(stampOf(message))) store.append(key, { type: "message", message });
  }

  let calls = 0;
  for (const { call, inst, params, rpc } of lines) {
    if (rpc === "chat.send" && params.message === "/new") store.append(params.sessionKey, { type: "reset" });
    if (call === "factory") engines.set(inst, new Engine(bridge));
    const key = params?.sessionKey ?? params?.sessionId;
    if (call === "commitTurn") record(key, params.messages);
    if (call === "assemble")
      record(
        key,
        params.messages.filter((message: Message) => !committed.has(stampOf(message))),
      );
    const engine = engines.get(inst);
    const method = engine && call && Reflect.get(engine, call);
    if (!method) continue;
    calls++;
    const result = await method.call(engine, params);
    if (call === "assemble") assert.deepEqual(result.messages.map(stampOf), params.messages.map(stampOf));
    if (call === "compact") assert.equal(result.ok, true);
    if (call === "onSubagentEnded") {
      const { parentKey } = await gateway.get(params.childSessionKey);
      const [child] = (await gateway.get(parentKey, "/subagents")).data;
      assert.deepEqual([child.state, child.reason], ["ended", params.reason]);
    }
  }

  assert.ok(calls > 3);
  assert.deepEqual([store.warnings, store.delegated], [[], 0]);
  for (const key of store.sessions.keys()) {
    const ids = (entries: { id: string }[]) => entries.map((entry) => entry.id);
    assert.deepEqual(ids((await gateway.get(key, "/messages")).data), ids(store.current(key)));
    assert.doesNotMatch(JSON.stringify(await gateway.get(key, "/events")), /sk-secret|__openclaw|<STATE>/);
  }
}

test("recorded traces", { skip: !folder && "TURNPIPE_DATA is unset" }, async (t) => {
  for (const name of readdirSync(folder as string)) await t.test(name, () => replay(join(folder as string, name)));
});
