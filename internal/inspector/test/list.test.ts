import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { serve, until } from "../../test/testjs/gateway.js";
import { copied, inView, launch, open, pathOf, sees } from "./harness.js";
import { startModel } from "./model.js";

const [browser, model] = await Promise.all([launch(), startModel()]);
const gateway = await serve([], model.config);
after(() => Promise.all([browser.close(), gateway.stop(), model.stop()]));

async function ask(headers: Record<string, string>, system: string, content: string, tools?: object[]): Promise<void> {
  const messages = [
    { role: "system", content: system },
    { role: "user", content },
  ];
  const response = await fetch(`${gateway.url}/auto/v1/chat/completions`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify({ model: "chat", messages, tools }),
  });
  assert.ok(response.ok, await response.text());
}

test("the empty page has a line that starts a session", async (t) => {
  const page = await open(t, browser, gateway, {});
  await page.locator(".command", { hasText: "curl" }).getByRole("button").click();
  const line = await copied(page);
  assert.ok(line.startsWith(`curl '${gateway.url}/`), line);
  await promisify(exec)(line);
  await sees(page, ".sidebar .row", /^Hello.*curl/);
});

test("sessions have titles and clients, children are under their parent, and side calls are apart from turns", async (t) => {
  const tools = [{ type: "function", function: { name: "read", parameters: { type: "object" } } }];
  const parent = { "X-Opencode-Session-Id": "one" };
  model.script.push({ content: "Leaking pump" }, "not now");
  await ask(parent, "You are a title generator.", "Name this: the pump leaks");
  await assert.rejects(ask(parent, "You mend things.", "the pump leaks", tools));
  await ask(parent, "You mend things.", "the pump leaks", tools);
  await ask(parent, "Suggest what comes next.", "About this: the pump leaks");
  await ask({ "User-Agent": "pi/1.0" }, "You mend things.", "<system-reminder>Be brief.</system-reminder>Paint the fence");
  await ask({ "X-Opencode-Session-Id": "two", "X-Opencode-Parent-Session-Id": "one" }, "You look.", "Find the valve", tools);

  const page = await open(t, browser, gateway, {});
  await sees(page, ".sidebar .row.depth-1", "Find the valve");
  const rows = await page.locator(".sidebar .row").allTextContents();
  assert.match(rows.join("\n"), /^Leaking pumpopencode\/one.*\nFind the valveopencode\/two.*\nPaint the fenceauto\/.*pi/);
  await page.getByLabel("Filter sessions").fill("no such words");
  await page.keyboard.press("Enter");
  await sees(page, ".sidebar footer", "No session matches");
  assert.equal(new URL(page.url()).hash, "");
  await page.getByLabel("Filter sessions").fill("OPENCODE");
  await page.keyboard.press("Enter");
  await sees(page, "h1", "Leaking pump");
  await sees(page, ".facts", /opencode · 1 turn · 2 messages · 2 side calls/);
  await sees(page, ".timeline .row.turn", "the pump leaks");
  assert.deepEqual([await page.locator(".timeline .row.turn").count(), await page.locator(".timeline .row.side").count()], [2, 2]); // one turn failed
  assert.equal(await page.locator(".plot .bar").count(), 2);
});

test("a busy list with long keys holds still, and only conversation moves a session up", async (t) => {
  const keyOf = (i: number) => `agent:main:${"channel:".repeat(12)}peer-${1000 + i}`;
  const commit = (i: number, turn = 0) => {
    const messages = ["user", "assistant"].map((role) => ({ role, content: `Topic ${i}.` }));
    return gateway.send("POST", `${pathOf(keyOf(i))}/turns`, { advancementKey: `k${turn}`, messages });
  };
  for (let i = 0; i < 40; i++) await commit(i);
  const page = await open(t, browser, gateway, { session: keyOf(39) });
  await inView(page, ".sidebar .session-key > :last-child", "eer-1038");
  const list = page.getByRole("listbox", { name: "Sessions" });
  const inSight = () =>
    list.evaluate((element) => {
      const { top, bottom } = element.getBoundingClientRect();
      const rows = [...element.querySelectorAll(".row")].map(
        (row) => [row.getBoundingClientRect().top, row.firstChild?.textContent] as const,
      );
      return rows.filter(([y]) => y >= top && y < bottom);
    });
  await list.evaluate((element) => element.scrollTo(0, 800));
  await sees(page, ".sidebar .row", "Topic 10.");
  const before = await inSight();
  const listed = (await gateway.send("GET", "/api/v1/sessions")).split('"sessionId"').length;
  await commit(20, 1);
  await gateway.send("POST", `${pathOf(keyOf(1))}/assemble`, {});
  await commit(40);
  await sees(page, ".sidebar footer", `${listed} sessions`);
  assert.deepEqual(await inSight(), before);

  await list.evaluate((element) => element.scrollTo(0, 0));
  const top = async () => (await inSight()).slice(0, 3).map(([, title]) => title);
  await until("the order to catch up", async () => (await top())[1] === "Topic 20.");
  assert.deepEqual(await top(), ["Topic 40.", "Topic 20.", "Topic 39."]);
  await page.getByLabel("Filter sessions").press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await sees(page, "h1", "Topic 20.");
});
