// "Did the model see this?", as the page shows the gateway's answer, and the prompts that it is about.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { serve } from "../../test/testjs/gateway.js";
import { asks, inView, launch, open, pathOf, sees } from "./harness.js";
import { startModel } from "./model.js";

const [browser, model] = await Promise.all([launch(), startModel()]);
const [gateway, recalling] = await Promise.all([serve([], model.config), serve(["--engine=recall", "--context-window=4000"])]);
after(() => Promise.all([browser.close(), gateway.stop(), recalling.stop(), model.stop()]));

const [saw, missed] = [/^The model saw it/, /^The model did not see it/];
const user = (content: unknown) => ({ role: "user", content });
const assistant = (content: unknown) => ({ role: "assistant", content });
const padded = (text: string, words: number) => text + " word".repeat(words);
const tools = [{ type: "function", function: { name: "read", parameters: { type: "object" } } }];
const call = (args: object) => ({ id: "c", type: "function", function: { name: "read", arguments: JSON.stringify(args) } });
const chat = (key: string, name: string, ...messages: object[]) =>
  gateway.send("POST", `/s/${key}/v1/chat/completions`, { model: name, tools, messages, user: "setting-7" });
const commit = (key: string, turn: number, ...messages: object[]) =>
  gateway.send("POST", `${pathOf(key)}/turns`, { advancementKey: `k${turn}`, messages });

test("content counts as it decodes, and nothing else does", async (t) => {
  const path = 'C:\\tmp\\a "b".txt';
  model.script.push("no, thanks", { content: null, reasoning_content: "Perhaps the cache.", tool_calls: [call({ path })] });
  await assert.rejects(chat("decoded", "chat", user("A doomed question")));
  await chat(
    "decoded",
    "chat",
    { role: "system", content: "Be terse." },
    user(`${padded("Start", 60)} first line,\n\tsecond line${padded("", 60)}`),
  );
  await chat("decoded", "chat", { role: "system", content: "Be terse." }, { role: "tool", tool_call_id: "c", content: "data" });
  const page = await open(t, browser, gateway, { session: "decoded" });
  for (const text of ["perhaps the cache", "first line,\nsecond line"]) await asks(page, text, saw);
  await asks(page, (await page.locator(".verdict q").textContent()) ?? "", saw);
  await asks(page, path, saw);
  await sees(page, ".body mark", path);
  await asks(page, "be terse", /saw it.*The system prompt/);
  for (const text of ["calls read", "setting-7", "assistant"]) await asks(page, text, /did not see it.*No message had it/);
  await asks(page, "doomed", /did not see it.*part of a request that failed.*no, thanks/);
  await page.locator(".verdict li a").click();
  await inView(page, ".body mark", "doomed");

  for (const tab of ["Diff", "Raw", "Messages"]) {
    await page.getByRole("link", { name: tab, exact: true }).click();
    await asks(page, "second line", saw);
  }
  await page.locator(".verdict li a").click();
  await inView(page, ".target mark", "second line");
});

test("reasoning that a backend is not sent is not shown as sent", async (t) => {
  model.script.push({ content: null, reasoning_content: "Perhaps the cache.", tool_calls: [call({})] });
  await chat("withheld", "strict", user("Why?"));
  await chat("withheld", "strict", { role: "tool", tool_call_id: "c", content: "data" });
  const page = await open(t, browser, gateway, { session: "withheld" });
  await sees(page, ".message .why", "Its reasoning was not sent");
  assert.equal(await page.locator(".message", { hasText: "Perhaps" }).count(), 0);
  await asks(page, "perhaps the cache", missed);
});

test("an excerpt answers for the part that it has, and leads to its source", async (t) => {
  const start = "the same start ".repeat(9);
  model.script.push({ content: null, tool_calls: [call({})] });
  await chat("excerpt", "small", user("Read it"));
  const content = `${padded(`${start}and its opening`, 4000)} ${padded(`${start}and what is buried`, 4000)}`;
  await chat("excerpt", "small", { role: "tool", tool_call_id: "c", content });
  const page = await open(t, browser, gateway, { session: "excerpt" });
  await sees(page, ".message .why", "Message 3: sent as an excerpt");
  await asks(page, `${start}and its opening`, /saw it.*sent as an excerpt/);
  await asks(page, `${start}and what is buried`, /did not see it.*sent as an excerpt, without this text/);
  await page.locator(".verdict").getByRole("link", { name: "Message 3" }).click();
  await inView(page, ".body mark", "what is buried");
});

test("a passage that recall brought back is seen, with its source and the reason", async (t) => {
  await recalling.say("recalled", `${padded("Notes.", 80)}\n\nThe gate code of the orchard is 4417.`);
  for (let turn = 0; turn < 12; turn++) await recalling.say("recalled", padded(`Filler ${turn}.`, 400));
  await recalling.say("recalled", "What is the gate code of the orchard?");
  const page = await open(t, browser, recalling, { session: "recalled" });
  await asks(page, "orchard is 4417", /saw it.*sentMessage 1 \(user\): recalled by the engine \(.+\)/);
  await page.locator(".verdict").getByRole("link", { name: "what was sent" }).first().click();
  await inView(page, ".target mark", "orchard is 4417");
  await page.locator(".target .why").getByRole("link", { name: "Message 1", exact: true }).click();
  await sees(page, ".body .message", /#1Notes/);
});

test("on Anthropic's API, merged messages keep their places, and a diff shows the real change", async (t) => {
  const marked = (text: string) => [{ type: "text", text, cache_control: { type: "ephemeral" } }];
  const use = (id: string) => ({ type: "tool_use", id, name: "read", input: {} });
  const result = (id: string) => ({ type: "tool_result", tool_use_id: id, content: `result ${id}` });
  const send = (port: number, ...messages: object[]) =>
    gateway.send("POST", "/s/merged/v1/messages", {
      model: "claude",
      max_tokens: 100,
      system: `${padded("You serve", 2000)} on port ${port}.`,
      tools: [{ name: "read", input_schema: { type: "object" } }],
      messages,
    });
  model.script.push([use("a"), use("b")]);
  await send(8080, user(marked("Read both")));
  const history = [user("Read both"), assistant([use("a"), use("b")]), user([result("a"), result("b")])];
  await send(8080, ...history);
  await send(8081, ...history, assistant("Noted."), user(marked("And now?")));

  const page = await open(t, browser, gateway, { session: "merged" });
  await sees(page, ".message", /^tool#3result a/);
  await sees(page, ".message", /^tool#4result b/);
  await page.getByRole("link", { name: "Diff" }).click();
  await page.getByLabel("since call").fill("1");
  await page.keyboard.press("Enter");
  await sees(page, ".changes", /^5 added1 edited.*A cache marker moved from the request's message 1 to the request's message 5/);
  assert.equal(await page.locator(".removed").count(), 0);
  await inView(page, "del strong", /^8080$/);
  await inView(page, "ins strong", /^8081$/);
});

test("an imported turn, and what a host was given, can be shown and searched", async (t) => {
  const calls = (id: string) => ({ role: "assistant", content: null, tool_calls: [{ ...call({}), id }] });
  const result = (id: string) => ({ role: "tool", tool_call_id: id, content: `result ${id}` });
  const messages = [
    user(`${padded("Begin", 200)} the oldest${padded("", 200)}`),
    calls("A"),
    calls("B"),
    result("A"),
    result("B"),
    assistant("Done."),
  ];
  await gateway.send("POST", `${pathOf("hosted")}/import`, { messages });
  const page = await open(t, browser, gateway, { session: "hosted" });
  await sees(page, ".message", /^assistant#2calls readcalls read/);
  await asks(page, "result A", /no prompt for this turn. Its context had the text/);

  await commit("hosted", 2, user("The middle"), assistant("Noted."));
  await gateway.send("POST", `${pathOf("hosted")}/assemble`, { tokenBudget: 170 });
  await commit("hosted", 3, user("The host's own"), assistant("Answered."));
  await sees(page, ".timeline .row", "The host's own");
  await page.getByRole("link", { name: "Follow the latest" }).click();
  await sees(page, ".step", "given to the host");
  await sees(page, ".message .why", "Message 1: sent as an excerpt");
  await asks(page, "the oldest", /^The host was not given it for turn 3/);
  await asks(page, "the middle", /^The host had it/);
  await asks(page, "host's own", /^The host had it/);
  assert.equal(await page.locator(".timeline .row.turn").count(), 3);
});

test("a fork shows the summary and the messages that it began with", async (t) => {
  const summarise = async (key: string, summary: string, kept: number) => {
    const firstKeptEntryId = (await gateway.get(key, "/messages")).data[kept].id;
    await gateway.send("POST", `${pathOf(key)}/compact`, { written: { summary, firstKeptEntryId } });
  };
  for (const [turn, word] of ["Apples", "Pears"].entries()) await commit("parent", turn, user(padded(word, 50)), assistant("Noted."));
  await summarise("parent", "Fruit was discussed.", 2);
  await gateway.send("POST", `${pathOf("parent")}/fork`, { sessionKey: "fork" });
  const page = await open(t, browser, gateway, { session: "fork" });
  await sees(page, ".message", "Fruit was discussed.");
  await sees(page, ".message", /#3Pears/);

  await chat("fork", "chat", user("Plums"));
  await sees(page, ".title", "Turn 1");
  await asks(page, "apples", /did not see it.*replaced by a summary · the inherited summary/);
  await page.locator(".verdict").getByRole("link", { name: "the inherited summary" }).click();
  await sees(page, ".tabs [aria-current]", "Source");
  await sees(page, ".message", "Fruit was discussed.");

  await summarise("fork", "More fruit.", 4);
  await page.locator(".plot .cut path").click();
  await sees(page, ".replaced", /Replaced the earlier summary of messages 1–2Fruit was discussed.Replaced messages 3–4/);
});
