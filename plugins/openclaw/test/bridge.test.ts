import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, type TestContext, test } from "node:test";
import { serve, until } from "../../../internal/test/testjs/gateway.ts";
import type { Config } from "../src/bridge.ts";
import { Engine } from "../src/engine.ts";
import type { Message } from "../src/host.ts";
import { Transcripts } from "./transcripts.ts";

const gateway = await serve(["--keep-recent-tokens=50", "--max-request-bytes=64KiB"]);
after(() => gateway.stop());

const textOf = (message: Message) => message.summary ?? (Array.isArray(message.content) ? message.content[0]?.text : message.content);

function session(t: TestContext, config: Config = {}) {
  const key = `agent:main:${t.name}`;
  const store = new Transcripts();
  const call = { sessionId: "s", sessionKey: key };
  const settings = { urls: [gateway.url], timeoutMs: 60_000, ...config };
  const bridge = store.bridge(settings);
  return {
    ...{ key, store, call, bridge, settings },
    turn: (...texts: string[]) => texts.map((text, i) => store.say(key, i % 2 ? "assistant" : "user", text)),
    commit: () => new Engine(bridge).commitTurn(call),
    context: async (params = {}, on = bridge) => (await new Engine(on).assemble({ ...call, messages: [], ...params })).messages.map(textOf),
    stored: async () => (await gateway.get(key, "/messages")).data.map((entry: { message: Message }) => textOf(entry.message)),
  };
}

async function listen(t: TestContext, handler: Parameters<typeof createServer>[1]) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("concurrent commits and a restart store each entry once", async (t) => {
  const s = session(t);
  s.turn("a", "b", "a", "b", "c", "d", "e");
  await Promise.all([s.commit(), s.commit(), new Engine(s.store.bridge(s.settings)).commitTurn(s.call)]);
  assert.deepEqual(await s.stored(), ["a", "b", "a", "b", "c", "d", "e"]);
  assert.deepEqual([s.store.warnings, [...s.bridge.backlog]], [[], []]);
});

test("only allowlisted fields leave", async (t) => {
  const s = session(t);
  s.store.say(s.key, "assistant", "hello", { model: "m", errorMessage: "bad key sk-1", details: { key: "sk-2" } });
  await s.commit();
  const [{ message }] = (await gateway.get(s.key, "/messages")).data;
  assert.deepEqual(Object.keys(message).sort(), ["content", "model", "role", "timestamp"]);
});

test("a message that the gateway refuses holds up no other", async (t) => {
  const s = session(t);
  s.turn("a", "b");
  s.store.say(s.key, "toolResult", "answers no call", { toolCallId: "" });
  const [large, tooLarge] = ["word ".repeat(8000), "word ".repeat(20_000)];
  s.turn(large, large, tooLarge, "c");
  await s.commit();
  const stored = await s.stored();
  const cut = stored[5];
  assert.match(cut, /^(word ){5000}.*\n\[… too large to keep: \d+ characters left out …\]\n.*(word ){2000}$/);
  assert.deepEqual(stored, ["a", "b", "[a message that the gateway refused]", large, large, cut, "c"]);
  assert.deepEqual([s.store.warnings.length, [...s.bridge.backlog]], [2, []]);
  assert.deepEqual(await s.context(), ["a", "b", large, large, cut, "c"]);
});

test("a message far over the gateway's limit loses only its attachment", async (t) => {
  const s = session(t);
  const [words, small] = [
    { type: "text", text: "See both." },
    { type: "image", mimeType: "image/png", data: "QUJD" },
  ];
  for (const mebibytes of [8, 28]) {
    s.store.say(s.key, "user", "", { content: [words, { ...small, data: "A".repeat(mebibytes << 20) }, small] });
  }
  await s.commit();
  const { data } = await gateway.get(s.key, "/messages");
  assert.equal(data.length, 2, s.store.warnings.join());
  for (const { message } of data) {
    assert.deepEqual(message.content.toSpliced(1, 1), [words, small]);
    assert.match(message.content[1].text, /attachment of \d+ bytes was too large/);
  }
});

test("what OpenClaw tells its model under a role of its own is in every later history, once", async (t) => {
  const s = session(t);
  const timestamp = "2026-01-02T03:04:05.000Z";
  s.turn("a", "b");
  await s.commit();
  s.store.append(s.key, { type: "custom_message", customType: "openclaw.runtime-context", content: "for one turn" });
  s.store.append(s.key, { type: "custom_message", customType: "reminder", content: "a note", timestamp });
  const note = { role: "custom", content: "a note", timestamp: Date.parse(timestamp) };
  assert.deepEqual(await s.context({ messages: [note] }), ["a", "b", "a note"]);

  s.store.append(s.key, { type: "branch_summary", summary: "tried Redis" });
  s.store.say(s.key, "bashExecution", "", { command: "make", output: "no rule", exitCode: 2 });
  s.store.say(s.key, "bashExecution", "", { command: "cat secret", excludeFromContext: true });
  s.turn("c", "d");
  assert.match((await s.context()).join("|"), /^a\|b\|a note\|[^|]*tried Redis\|[^|]*code 2[^|]*make\nno rule\|c\|d$/);
});

test("a branch is followed", async (t) => {
  const s = session(t);
  s.turn("a", "b", "c", "d");
  await s.commit();
  s.store.rows(s.key).length = 2;
  assert.deepEqual(await s.context(), ["a", "b"]);
  s.turn("e", "f");
  assert.deepEqual(await s.context(), ["a", "b", "e", "f"]);
});

test("a reset keeps the tail that it names", async (t) => {
  const s = session(t);
  const [, , firstKeptEntryId] = s.turn("a", "b", "c", "d");
  await s.commit();
  s.store.append(s.key, { type: "reset", firstKeptEntryId });
  assert.deepEqual(await s.context(), ["c", "d"]);
  s.turn("e", "f");
  assert.deepEqual(await s.context(), ["c", "d", "e", "f"]);
  s.store.append(s.key, { type: "reset" });
  assert.deepEqual(await s.context(), []);
});

test("OpenClaw's own compaction is followed, once", async (t) => {
  const s = session(t);
  s.turn("a", "b");
  const firstKeptEntryId = s.store.append(s.key, { type: "model_change" });
  s.turn("c", "d");
  await s.commit();
  s.store.append(s.key, { type: "compaction", summary: "a and b", firstKeptEntryId });
  s.turn("e", "f");
  for (const bridge of [s.bridge, s.store.bridge(s.settings)])
    assert.deepEqual(await s.context({}, bridge), ["a and b", "c", "d", "e", "f"]);
  assert.equal((await gateway.get(s.key)).compactions, 1);
});

test("a session that the gateway has lost is sent again", async (t) => {
  const s = session(t);
  s.turn("a", "b");
  await s.commit();
  await gateway.send("DELETE", `/api/v1/sessions/${encodeURIComponent(s.key)}`);
  s.turn("c", "d");
  assert.deepEqual(await s.context(), ["a", "b", "c", "d"]);
});

test("a history over the budget is compacted", async (t) => {
  const s = session(t);
  s.turn(...Array.from({ length: 20 }, (_, i) => `${i} ${"word ".repeat(200)}`));
  assert.ok((await s.context({ tokenBudget: 2000 })).length < 20);
  await until("a summary", async () => (await gateway.get(s.key)).compactions === 1);
});

test("OpenClaw compacts by itself when the gateway's summary fails", async (t) => {
  const keyless = await serve(["--keep-recent-tokens=50", `--upstream=${await listen(t, (_, response) => response.writeHead(401).end())}`]);
  t.after(() => keyless.stop());
  const s = session(t, { urls: [keyless.url] });
  s.turn(...Array.from({ length: 20 }, (_, i) => `${i} ${"word ".repeat(200)}`));
  assert.deepEqual(await new Engine(s.bridge).compact(s.call), { ok: true, compacted: true });
  assert.equal(s.store.delegated, 1);
  assert.match(s.store.warnings.join(), /OpenClaw compacts by itself: .*401/);
});

test("a compaction that is called off is not begun again by OpenClaw", async (t) => {
  const s = session(t);
  s.turn("a", "b");
  await assert.rejects(new Engine(s.bridge).compact({ ...s.call, abortSignal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal(s.store.delegated, 0);
});

test("the next node serves when one is not ready", async (t) => {
  const s = session(t, { urls: [await listen(t, (_, response) => response.writeHead(503).end()), gateway.url] });
  s.turn("a", "b");
  assert.deepEqual([await s.context(), s.store.warnings], [["a", "b"], []]);
});

test("a gateway that hangs stops no turn, and gets the backlog after a restart", async (t) => {
  const s = session(t, { urls: [await listen(t, () => {})], timeoutMs: 50 });
  s.turn("a", "b");
  assert.deepEqual(await s.context({ messages: [{ role: "user", content: "OpenClaw's" }] }), ["OpenClaw's"]);
  assert.deepEqual(await s.commit(), { status: "committed" });
  await new Engine(s.bridge).compact(s.call);
  assert.equal(s.store.delegated, 1);
  assert.equal(s.store.warnings.length, 3);

  const restarted = s.store.bridge({ urls: [gateway.url] });
  await restarted.catchUp();
  assert.deepEqual([await s.stored(), [...restarted.backlog]], [["a", "b"], []]);
});

test("a turn without a commit is sent all the same", async (t) => {
  const s = session(t);
  const engine = new Engine(s.bridge);
  await engine.assemble({ ...s.call, messages: [] });
  s.turn("fails");
  await engine.dispose();
  await s.bridge.catchUp();
  assert.deepEqual(await s.stored(), ["fails"]);
});

test("a sub-agent that does not start is rolled back", async (t) => {
  const s = session(t);
  await s.context();
  const handle = await new Engine(s.bridge).prepareSubagentSpawn({
    parentSessionKey: s.key,
    childSessionKey: "child",
    contextMode: "fork",
  });
  await handle.rollback();
  assert.equal((await gateway.get(s.key, "/subagents")).data[0].state, "rolledBack");
});

for (const startedBefore of [true, false]) {
  test(`a sub-agent that ${startedBefore ? "ends" : "runs and ends"} during an outage is ended, after a restart too`, async (t) => {
    const s = session(t);
    const child = { sessionId: "c", sessionKey: `${s.key}:child` };
    await s.context();
    await new Engine(s.bridge).prepareSubagentSpawn({ parentSessionKey: s.key, childSessionKey: child.sessionKey });
    if (startedBefore) await new Engine(s.bridge).assemble({ ...child, messages: [] });

    const cutOff = new Engine(s.store.bridge({ urls: [await listen(t, (_, response) => response.writeHead(503).end())] }));
    s.store.say(child.sessionKey, "user", "Count the ferns.");
    if (!startedBefore) await cutOff.commitTurn(child);
    await cutOff.onSubagentEnded({ childSessionKey: child.sessionKey, reason: "completed" });

    const restarted = s.store.bridge(s.settings);
    await restarted.catchUp();
    const [{ state, reason }] = (await gateway.get(s.key, "/subagents")).data;
    assert.deepEqual([state, reason, [...restarted.subagents.ends]], ["ended", "completed", []]);
  });
}

test("the end of a sub-agent that the gateway never had is not kept", async (t) => {
  const s = session(t);
  await new Engine(s.bridge).onSubagentEnded({ childSessionKey: "unknown", reason: "completed" });
  assert.deepEqual([[...s.bridge.subagents.ends], s.store.warnings], [[], []]);
});
