import { after, test } from "node:test";
import { serve } from "../../test/testjs/gateway.js";
import { launch, open, sees } from "./harness.js";
import { startModel } from "./model.js";

const [browser, model] = await Promise.all([launch(), startModel()]);
const gateway = await serve([], { ...model.config, prices: { chat: { input: 20, "cached-input": 5, output: 100 } } });
after(() => Promise.all([browser.close(), gateway.stop(), model.stop()]));

test("a call shows its cache, its cost and what broke its prefix, and the heading adds them up", async (t) => {
  const say = (system: string) => {
    const messages = [
      { role: "system", content: system },
      { role: "user", content: "Hello" },
    ];
    return gateway.send("POST", "/s/cost/v1/chat/completions", { model: "chat", messages });
  };
  await say("Be brief.");
  const page = await open(t, browser, gateway, { session: "cost" });
  await sees(page, ".cost", /^cache unknown · the client had \d+$/);
  await sees(page, ".facts", /cache unknown · sent 100% of the client's \d+$/);

  model.usages.push({ prompt_tokens: 1000, completion_tokens: 10, prompt_tokens_details: { cached_tokens: 800 } });
  await say("Be brief.");
  await sees(page, ".cost", /^Prefix kept\.800 read from the cache · the client had \d+ · cost 0\.009$/);
  await sees(page, ".facts", /800 from the cache in 1 of 2 calls .* cost 0\.009 in 1 of 2 calls/);

  await say("Be kind.");
  await sees(page, ".cost", "Prefix broken. The client changed the system prompt.");
});
