import assert from "node:assert/strict";
import { after, type TestContext, test } from "node:test";
import { serve as serveGateway, until } from "../../../internal/test/testjs/gateway.ts";
import { durableTurns, type Engine, failedChecks, readAll, recent, serve, serveMemory, textOf, totalTokens } from "../src/index.ts";
import { countMessage } from "../src/tokens.ts";
import { startModel } from "./model.ts";

const model = await startModel();
const gateway = await serveGateway(["--engine-timeout=2s", `--upstream=${model.url}`, "--engine-tools=always"]);
after(() => gateway.stop());

function running(t: TestContext, run: (options: object) => Promise<void>) {
  const stop = new AbortController();
  const served = run({ url: gateway.busUrl, signal: stop.signal, logger: { info() {}, warn() {} } });
  t.after(() => {
    stop.abort();
    return served;
  });
}

const select = (slot: string, id: string) =>
  until(`${id} to be served`, async () => {
    const { data } = JSON.parse(await gateway.send("GET", "/api/v1/plugins"));
    return (
      data.some((p: { id: string; workers: number }) => p.id === id && p.workers) && gateway.send("PUT", `/api/v1/slots/${slot}`, { id })
    );
  });

function engine(id: string, methods: Partial<Engine> = {}): Engine {
  const keys = new Set<string>();
  return {
    info: { id, name: id, transcriptSemantics: durableTurns },
    ingest() {},
    assemble({ messages, tokenBudget }) {
      const kept = messages.slice(recent(messages, tokenBudget));
      return { messages: kept, estimatedTokens: totalTokens(kept) };
    },
    compact: (params) => params.runtime.delegateCompaction(params),
    commitTurn: ({ advancementKey }) => ({ status: keys.size === keys.add(advancementKey).size ? "duplicate" : "committed" }),
    ...methods,
  };
}

async function use(t: TestContext, id: string, methods: Partial<Engine>) {
  running(t, (options) => serve(engine(id, methods), options));
  await select("contextEngine", id);
}

async function lastPrompt(key: string) {
  const { id } = (await gateway.get(key, "/prompts")).data.findLast((prompt: { purpose: string }) => prompt.purpose === "turn");
  return (await gateway.get(key, `/prompts/${id}`)).messages.map((message: { content: string }) => message.content);
}

test("the checks pass a sound engine, and fail one that commits twice", async (t) => {
  running(t, (options) => serve(engine("sound"), options));
  running(t, (options) => serve(engine("doubling", { commitTurn: () => ({ status: "committed" }) }), options));
  assert.deepEqual(await failedChecks("sound", gateway), []);
  assert.match(JSON.stringify(await failedChecks("doubling", gateway)), /duplicate/);
});

test("an engine's changes, additions and memory reach the model", async (t) => {
  const memory = { info: { id: "jot", name: "Jot" }, search: ({ query }: { query: string }) => ({ hits: [{ text: `noted: ${query}` }] }) };
  running(t, (options) => serveMemory(memory, options));
  await select("memory", "jot");
  t.after(() => gateway.send("PUT", "/api/v1/slots/memory", { id: "" }));
  await use(t, "editor", {
    async assemble({ messages, prompt = "", runtime }) {
      if (messages[0]) messages[0].message.content = textOf(messages[0].message).toUpperCase();
      const { hits } = await runtime.searchMemory({ query: prompt });
      return { messages, estimatedTokens: totalTokens(messages), systemPromptAddition: hits[0]?.text };
    },
  });
  for (const text of ["één", "two", "three"]) await gateway.say("edited", text);
  const prompt = await lastPrompt("edited");
  assert.deepEqual([prompt.length, prompt[0], prompt[1], prompt[3], prompt[5]], [6, "noted: three", "ÉÉN", "two", "three"]);
});

test("maintenance reads, completes and rewrites", async (t) => {
  await use(t, "rewriter", {
    async maintain({ runtime }) {
      const [first] = (await readAll(runtime)).entries;
      if (!first || textOf(first.message) !== "long") return;
      const { stopReason } = await runtime.complete({ messages: [first.message] });
      return runtime.rewriteTranscriptEntries({ replacements: [{ entryId: first.id, message: { role: "user", content: stopReason } }] });
    },
  });
  await gateway.say("rewritten", "long");
  await until("the rewrite", async () => (await gateway.get("rewritten", "/messages")).data[0].message.content === "stop");
});

test("messages larger than the bus's pass both ways", async (t) => {
  const data = "QUJD".repeat(1 << 20);
  await use(t, "copier", {
    assemble: ({ messages }) => ({
      messages: messages.map(({ message }) => ({ message: { ...message, copied: true } })),
      estimatedTokens: 1,
    }),
  });
  const messages = [
    { role: "user", content: [{ type: "image", mimeType: "image/png", data }] },
    { role: "assistant", content: "A picture." },
  ];
  await gateway.send("POST", "/api/v1/sessions/large/turns", { advancementKey: "k", messages });
  const [first] = JSON.parse(await gateway.send("POST", "/api/v1/sessions/large/assemble", {})).messages;
  assert.ok(first.copied && first.content[0].data === data);
});

test("a call that hangs is aborted, and legacy answers", async (t) => {
  let signal: AbortSignal | undefined;
  await use(t, "hanging", {
    assemble({ abortSignal }) {
      signal = abortSignal;
      return new Promise(() => {});
    },
  });
  assert.match(await gateway.say("hung", "hello"), /choices/);
  await until("the abort", () => signal?.aborted);
});

const withTool = (id: string, more = {}) => ({ ...engine(id).info, tools: [{ name: "look", parameters: { type: "object" } }], ...more });
const answerOf = async (key: string, text: string) => JSON.parse(await gateway.say(key, text)).choices[0].message;

test("X2, X4: the model gets a tool's result or its error, and the client sees no call", async (t) => {
  await use(t, "tooled", {
    info: withTool("tooled"),
    callTool({ name, arguments: { at }, messages, tokenBudget }) {
      const entry = messages[Number(at)];
      if (!entry) throw new Error(`there is no entry ${at}`);
      return { content: [{ type: "text", text: `${name} ${textOf(entry.message)} ${tokenBudget > 0}` }] };
    },
  });
  await gateway.say("tooled", "first");
  assert.match((await answerOf("tooled", 'call look {"at":9}')).content, /there is no entry 9/);
  const { content, tool_calls } = await answerOf("tooled", 'call look {"at":0}');
  assert.deepEqual([content, tool_calls], ["look first true", undefined]);
});

test("X5: an engine shapes the finished steps of the open turn", async (t) => {
  const seen: [number, boolean][] = [];
  await use(t, "shaper", {
    info: withTool("shaper", { shapesOpenTurn: true }),
    callTool: () => ({ content: [{ type: "text", text: "a long result" }] }),
    assemble({ messages, openTurnMessageCount = 0, workingTokens = 0 }) {
      seen.push([openTurnMessageCount, workingTokens > 0]);
      for (const { message } of messages.slice(messages.length - openTurnMessageCount)) {
        if (message.role === "toolResult") message.content = [{ type: "text", text: "folded" }];
      }
      return { messages, estimatedTokens: totalTokens(messages) };
    },
  });
  await gateway.say("shaped", "call look; look; look");
  const results = model.requests.at(-1)?.messages.flatMap((message) => (message.role === "tool" ? [message.content] : []));
  assert.deepEqual(results, ["folded", "folded", "a long result"]);
  assert.deepEqual(
    seen,
    [0, 1, 3, 5].map((count) => [count, true]),
  );
});

test("tokens are counted as the gateway counts them", async () => {
  const messages = [
    { role: "user", content: "Wie spät ist es? 现在几点", name: "ann" },
    { role: "assistant", content: [{ type: "toolCall", id: "c1", name: "clock", arguments: { zone: "UTC" } }] },
    { role: "toolResult", toolCallId: "c1", toolName: "clock", content: [{ type: "text", text: "12:00" }] },
  ];
  await gateway.send("POST", "/api/v1/sessions/counted/turns", { advancementKey: "k", messages });
  const { data } = await gateway.get("counted", "/messages");
  assert.deepEqual(
    messages.map(countMessage),
    data.map((entry: { tokens: number }) => entry.tokens),
  );
});

test("a bad id is refused by name", async () => {
  await assert.rejects(serve(engine("a.b")), /a plugin's id must have/);
});
