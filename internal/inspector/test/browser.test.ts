import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { serve } from "../../test/testjs/gateway.js";
import { asks, copied, inView, launch, open, pathOf, phone, sees } from "./harness.js";

const [admin, betaAdmin, client] = ["admin-0123456789abcdef", "beta-0123456789abcdef", "client-0123456789abcdef"];
const tokens = [
  { token: admin, scope: "admin" },
  { token: betaAdmin, scope: "admin", tenant: "beta" },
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
  await sees(page, ".omission", /Messages 1–\d+: replaced by a summary · compaction 2/);
  await sees(page, ".step", /^assemble[\d.<]+ ms$/);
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
  await sees(page, ".verdict", /did not see it in call \d+, of turn 13.*Message 1 \(user\): replaced by a summary · compaction 1/);
  await page.locator(".verdict .left a").last().click();
  await sees(page, ".verdict", /The model saw it in call \d+, of turn [67]/);
  await page.goBack();
  await page.locator(".verdict").getByRole("link", { name: "compaction 1" }).click();
  await page.reload();
  await sees(page, ".written", "The goal is to move the orders databases");
  await sees(page, ".replaced mark", "billing");
  await sees(page, ".verdict", /did not see it in call \d+, of turn 7/);
  await page.locator(".plot .cut path").last().click();
  await sees(page, ".replaced", "Replaced the earlier summary");

  await page.getByRole("listbox", { name: "Timeline" }).press("Home");
  await sees(page, ".verdict", /The model saw it in call \d+, of turn 1\./);
  await page.getByRole("link", { name: "Transcript" }).click();
  await sees(page, ".transcript .message", /#1\D.*Leave db-3 alone/);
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
  await showsAsText("h1", markup);
  await showsAsText(".facts", key);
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
  assert.equal(await page.title(), `${markup} · Turnpipe`);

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
  await page.getByRole("link", { name: "Health" }).click();
  await sees(page, "table[aria-label=Nodes] tr", /this one.*up/);
  await sees(page, "table[aria-label=Engines] tr", /absent.*Quarantined since .*\d:\d\d:\d\d/);
  await sees(page, ".finding code", "pipeline engines release absent");
  await page.locator("table[aria-label=Tenants]").getByRole("link", { name: "acmé" }).click();
  await sees(page, ".sidebar .row", "theirs");
});

test("the tenant that is named is always the one whose sessions are shown", async (t) => {
  await guarded.say("k", "Of the default tenant", admin);
  await guarded.say("k", "Of beta", betaAdmin);
  await guarded.say("k", "Of acmé", client);
  const page = await open(t, browser, guarded, { token: betaAdmin });
  const picker = page.getByRole("combobox", { name: "Tenant" });
  const agree = async (name: string, title: string) => {
    await sees(page, ".sidebar .row", title);
    assert.equal(await picker.locator(":checked").textContent(), name);
    assert.equal(await page.locator(".sidebar .row", { hasText: /^Of / }).count(), 1);
  };
  await agree("beta", "Of beta");
  assert.deepEqual(await picker.locator("option").allTextContents(), ["(default)", "acmé", "beta"]);
  await picker.focus();
  await picker.selectOption({ label: "(default)" });
  await agree("(default)", "Of the default tenant");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Tab");
  await agree("acmé", "Of acmé");
  await picker.focus();
  await page.goBack();
  await agree("(default)", "Of the default tenant");

  await page.getByRole("button", { name: "Forget token" }).click();
  await page.getByLabel("Token").fill(client);
  await page.keyboard.press("Enter");
  await sees(page, ".sidebar .row", "Of acmé");
  assert.ok(await picker.isHidden());
});

test("a link shows what its sender saw, or says that it cannot", async (t) => {
  await demo.say("shared", "The first question");
  const page = await open(t, browser, demo, { session: "shared" });
  await asks(page, "second question", /did not see it in call 1, of turn 1/);
  await demo.say("shared", "The second question");
  await page.reload();
  await sees(page, ".timeline .row", "The second question");
  await sees(page, ".verdict", "did not see it in call 1, of turn 1");
  assert.equal(await page.locator(".trouble .notice").count(), 0);
  for (const name of ["row", "call"]) {
    await page.goto(`${demo.url}/#session=shared&${name}=01ARZ3NDEKTSV4RRFFQ69G5FAV`);
    await sees(page, ".trouble", `no such ${name}`);
  }
});

test("a long request is copied whole, beside its prompt's id", async (t) => {
  await demo.say("raw", `"quoted" ${"word ".repeat(11_000)}end`);
  const { id } = (await demo.get("raw", "/prompts")).data[0];
  const page = await open(t, browser, demo, { session: "raw", tab: "raw" });
  await sees(page, ".id", id);
  await sees(page, ".raw", "more characters");
  await page.getByRole("button", { name: "Copy" }).click();
  assert.equal(await copied(page), await demo.send("GET", `${pathOf("raw")}/prompts/${id}`));
});

test("on a phone the answer is in view, and nothing is wider than the screen", async (t) => {
  const page = await open(t, browser, demo, {}, phone);
  const fits = async () => assert.ok(await page.locator("main").evaluate((main) => main.scrollWidth <= innerWidth), page.url());
  await page.getByLabel("Filter sessions").fill("demo/upgrade");
  await page.keyboard.press("Enter");
  await inView(page, ".timeline .row", "Why did you restart db-3?");
  await fits();
  await asks(page, "billing", /did not see/);
  await inView(page, ".verdict h3", "did not see");
  await inView(page, ".verdict q", "billing");
  await fits();
  await page.getByRole("link", { name: "‹ Timeline" }).click();
  await page.getByRole("listbox", { name: "Timeline" }).press("Home");
  await page.keyboard.press("Enter");
  await inView(page, ".title h2", "Turn 1");
  assert.ok(await page.evaluate(() => document.activeElement !== document.body && document.activeElement?.checkVisibility()));
  await page.getByRole("link", { name: "Health" }).click();
  await sees(page, "table[aria-label=Streams]", "current");
  await fits();
});

test("the keyboard keeps its place, and arrows add nothing to the history", async (t) => {
  const page = await open(t, browser, demo, { session: "demo/upgrade" });
  const focused = () => page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.tagName);
  const steps = () => page.evaluate(() => history.length);
  await sees(page, ".title", "Turn 13");
  const before = await steps();
  await page.getByRole("listbox", { name: "Timeline" }).focus();
  for (const key of ["ArrowUp", "k"]) await page.keyboard.press(key);
  await sees(page, ".title", "Turn 11");
  assert.deepEqual([await steps(), await focused()], [before, "Timeline"]);
  await page.getByRole("link", { name: "Next row" }).press("Enter");
  await sees(page, ".title", "Turn 12");
  assert.equal(await focused(), "Next row");
  await page.locator(".omission a").press("Enter");
  await sees(page, ".written", "The summary");
  assert.notEqual(await focused(), "BODY");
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
  await page.getByRole("link", { name: "Message 5,000" }).click();
  await inView(page, ".target mark", "line 5000.");
  assert.ok((await page.locator("*").count()) < 3000);
  await page.getByRole("listbox", { name: "Timeline" }).press("Home");
  await sees(page, ".message", "line 40.");
  await page.locator(".timeline .sheet").click({ position: { x: 100, y: 130 } });
  await sees(page, ".title", "Turn 3");
});
