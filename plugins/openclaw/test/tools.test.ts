import assert from "node:assert/strict";
import { after, test } from "node:test";
import { serve } from "../../../internal/test/testjs/gateway.ts";
import { Engine } from "../src/engine.ts";
import { contextTool, toolName } from "../src/tools.ts";
import { selectFinder } from "./finder.ts";
import { Transcripts } from "./transcripts.ts";

const gateway = await serve();
const stopFinder = await selectFinder(gateway);
after(() => stopFinder().then(() => gateway.stop()));

const store = new Transcripts();
const bridge = store.bridge({ urls: [gateway.url], timeoutMs: 60_000 });
const call = { sessionId: "s", sessionKey: "agent:main:talk" };
store.say(call.sessionKey, "user", "My locker code is 7741.");
const addition = async (...tools: string[]) =>
  (await new Engine(bridge).assemble({ ...call, messages: [], availableTools: new Set(tools) })).systemPromptAddition;

test("the model is told of the engine's tools only where OpenClaw offers the bridge's", async () => {
  assert.match((await addition("read", toolName)) ?? "", /- find: Finds a word\..*\n\nHas: read,turnpipe_context,find$/);
  assert.equal(await addition("read"), "Has: read");
});

test("the bridge's tool calls the engine's in its session", async () => {
  await addition();
  const { execute } = contextTool(() => bridge, call) as { execute(id: string, given: object): Promise<{ content: unknown }> };
  const { content } = await execute("c1", { tool: "find", arguments: { word: "locker" } });
  assert.deepEqual(content, [{ type: "text", text: "My locker code is 7741." }]);
  await assert.rejects(execute("c2", { tool: "find", arguments: { word: "parrot" } }), /Nothing was found/);
  await assert.rejects(execute("c3", { tool: "seek" }), /its tools are \["find"\]/);
});
