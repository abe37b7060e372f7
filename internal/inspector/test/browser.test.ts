import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { serve } from "../../test/testjs/gateway.js";
import { launch, open, sees } from "./harness.js";

const [admin, client] = ["admin-0123456789abcdef", "client-0123456789abcdef"];
const tokens = [
  { token: admin, scope: "admin" },
  { token: client, scope: "client", tenant: "acmé" },
];
const browser = await launch();
const [demo, guarded] = await Promise.all([serve(["--demo"]), serve(["--engine=absent"], { tokens })]);
after(() => Promise.all([browser.close(), demo.stop(), guarded.stop()]));

test("it explains what the demo's agent forgot", async (t) => {
  const page = await open(t, browser, demo, {});
  await page.getByLabel("Filter sessions").fill("upgr");
  await sees(page, ".sidebar .row", "demo/upgrade");
  await page.keyboard.press("Enter");
  await sees(page, ".omission", /Messages 1–\d+: replaced by a summary in compaction 2/);
  await sees(page, ".step", /^assemble[\d.]+ ms$/);
  await sees(page, ".step", /^afterTurn[\d.]+ ms$/);
  assert.equal(await page.locator(".plot .cut").count(), 2);

  const prompts = JSON.parse(await demo.send("GET", "/api/v1/sessions/demo%2Fupgrade/prompts")).data;
  await sees(page, ".breakdown", `${prompts.at(-1).estimatedTokens.toLocaleString("en")} tokens`);
  assert.equal(await page.locator(".plot .bar").count(), prompts.filter((p: { purpose: string }) => p.purpose === "turn").length);
  await page.getByRole("link", { name: "Raw" }).click();
  assert.equal(
    await page.locator(".raw").textContent(),
    await demo.send("GET", `/api/v1/sessions/demo%2Fupgrade/prompts/${prompts.at(-1).id}`),
  );

  await page.getByRole("link", { name: "Diff" }).click();
  await sees(page, ".added", "Why did you restart db-3?");
  assert.equal(await page.locator(".removed").count(), 0);
  await page.getByLabel("since call").fill("1");
  await page.keyboard.press("Enter");
  await sees(page, ".removed", "Leave db-3 alone");

  await page.getByRole("link", { name: "Prompt" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("Billing\n");
  await sees(page, ".verdict", /did not see “Billing”.*Message 1 \(user\): replaced by a summary in compaction 1/);
  await page.locator(".verdict a").click();
  await page.reload();
  await sees(page, ".written", "The goal is to move the orders databases");
  await sees(page, ".replaced mark", "billing");
  await page.locator(".plot .cut path").last().click();
  await sees(page, ".replaced", "Replaced the earlier summary");

  await page.getByRole("listbox", { name: "Timeline" }).press("Home");
  await sees(page, ".verdict", "The model saw “Billing” in 1 message");
  await page.setViewportSize({ width: 375, height: 700 });
  assert.ok(await page.locator("main").evaluate((main) => main.scrollWidth <= innerWidth));
});

test("markup stays text, and the page follows a session live", async (t) => {
  const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script><u>&amp;</u>`;
  const key = `<u>a/b?#&"</u>`;
  const path = `/api/v1/sessions/${encodeURIComponent(key)}`;
  await demo.say(key, markup);
  const page = await open(t, browser, demo, { session: key, find: "<u>" });
  const showsAsText = async (selector: string, text = markup) => {
    await sees(page, selector, text);
    assert.equal(await page.locator("body :is(u, script, img[src=x])").count(), 0);
  };
  await showsAsText("h1", key);
  await showsAsText(".sidebar .row", key);
  await showsAsText(".timeline .row");
  await showsAsText(".message");
  await showsAsText(".verdict mark", "<u>");

  await sees(page, ".live", /^Live/);
  await demo.say(key, `${markup} ${"and more ".repeat(300)}`);
  await sees(page, ".title", "Turn 2");
  for (const tab of ["Diff", "Messages"]) {
    await page.getByRole("link", { name: tab }).click();
    await showsAsText(tab === "Diff" ? ".added" : ".message:not(.added)");
  }
  await demo.send("POST", `${path}/compact`, { background: true });
  await sees(page, ".step", /^lease: \w+.* ms$/);
  await page.locator(".plot .cut path").click();
  await showsAsText(".written", "<img src=x");
  await showsAsText(".replaced");
  assert.equal(await page.title(), `${key} · Turnpipe`);

  await demo.send("DELETE", path);
  await sees(page, ".empty", "No such session");
});

test("it takes a token from its link, and leaves it out of the address", async (t) => {
  await guarded.say("linked", "Hello", client);
  const page = await open(t, browser, guarded, { session: "linked", token: client });
  await sees(page, ".message", "Hello");
  assert.equal(new URL(page.url()).hash, "#session=linked");
});

test("it asks for a token, and shows what that allows", async (t) => {
  await guarded.say("theirs", "Hello", client);
  const page = await open(t, browser, guarded, { session: "theirs" });
  const enter = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("wrong");
  await sees(page, ".token", "does not know that token");
  await enter(client);
  await sees(page, ".timeline .tag", "fallback");
  await sees(page, ".notice", /Legacy stood in.*absent/);
  await sees(page, ".live", /^Live/);
  await guarded.say("theirs", "And again", client);
  await sees(page, ".message", "And again");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Export" }).click()]);
  assert.match(readFileSync(await download.path(), "utf8"), /And again/);

  await page.getByRole("link", { name: "Health" }).click();
  await page.reload();
  await sees(page, "tr", /absent.*quarantined/);
  await sees(page, ".notice", "need an admin token");
  assert.ok(await page.getByLabel("Tenant").isHidden());
  assert.ok(!page.url().includes(client));

  await page.getByRole("button", { name: "Forget token" }).click();
  await enter(admin);
  await sees(page, "table[aria-label=Nodes] tr", /this one.*up/);
  await page.getByRole("link", { name: "Sessions" }).click();
  await sees(page, ".empty", "No such session");
  await page.getByLabel("Tenant").fill("acmé");
  await page.keyboard.press("Enter");
  await sees(page, ".sidebar .row", "theirs");
});

test("a session of 10,000 messages keeps the document small", async (t) => {
  const path = "/api/v1/sessions/long";
  for (let turn = 0; turn < 250; turn++) {
    const messages = Array.from({ length: 40 }, (_, i) => ({ role: i % 2 ? "assistant" : "user", content: `line ${turn * 40 + i + 1}.` }));
    await demo.send("POST", `${path}/turns`, { advancementKey: `k${turn}`, messages });
  }
  await demo.say("long", "The last question");
  const start = performance.now();
  const page = await open(t, browser, demo, { session: "long" });
  await sees(page, ".message", "line 10000.");
  t.diagnostic(`the last prompt was shown after ${Math.round(performance.now() - start)} ms`);
  await sees(page, ".facts", "10,002 messages");
  assert.ok((await page.locator("*").count()) < 3000);
  assert.ok((await page.locator(".timeline .row").count()) < 40);

  await page.getByLabel("Find text").fill("line 5000.");
  await page.keyboard.press("Enter");
  await sees(page, ".verdict", "Message 5,000 (assistant): sent as history");
  await page.getByRole("listbox", { name: "Timeline" }).press("Home");
  await sees(page, ".message", "line 40.");
  await page.locator(".timeline .sheet").click({ position: { x: 100, y: 130 } });
  await sees(page, ".title", "Turn 3");
});
