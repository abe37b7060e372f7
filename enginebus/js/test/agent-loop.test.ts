import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { serve } from "../../../internal/test/testjs/gateway.ts";

test("the example agent loop keeps its conversation", async (t) => {
  const gateway = await serve();
  t.after(() => gateway.stop());
  const env = { ...process.env, SESSION_URL: `${gateway.url}/api/v1/sessions/loop`, MODEL_URL: `${gateway.url}/v1` };
  const output = execFileSync("node_modules/.bin/jiti", ["enginebus/js/example/agent-loop.ts"], {
    env,
    input: "one\ntwo\n",
    encoding: "utf8",
  });
  const [one, first, two, second] = (await gateway.get("loop", "/messages?format=openai")).data;
  assert.deepEqual([one.content, two.content], ["one", "two"]);
  assert.equal(output, `${first.content}\n${second.content}\n`);
});
