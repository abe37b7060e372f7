import assert from "node:assert/strict";
import { after, test } from "node:test";
import { serve } from "../../test/testjs/gateway.js";
import { launch, open, phone, sees } from "./harness.js";

const [browser, gateway] = await Promise.all([launch(), serve(["--shadow-engine=recall"])]);
after(() => Promise.all([browser.close(), gateway.stop()]));

for (let page = 0; page < 6; page++) await gateway.say("s", `${"word ".repeat(200)}<u>page ${page}</u>${" word".repeat(200)}`);

test("what-if sets another engine and size beside what was sent", async (t) => {
  const page = await open(t, browser, gateway, { session: "s" });
  await page.getByRole("link", { name: "What if" }).click();
  await page.getByRole("combobox", { name: "Engine" }).selectOption("legacy");
  await page.getByRole("button", { name: "Compare" }).click();
  await sees(page, "h2", "0 of 6 steps differ");

  await page.getByLabel("Window, in tokens").fill("2000");
  await page.getByLabel("Text to find").fill("<u>page 1</u>");
  await page.getByRole("button", { name: "Compare" }).click();
  await sees(page, "h2", /^[1-5] of 6 steps differ/);
  await sees(page, '[aria-label="Both runs"]', /As it was sent100\.0%.*With legacy/);
  await page.getByRole("link", { name: "Turn 5.1" }).click();
  await page.reload();
  await sees(page, "h2", "Turn 5, step 1");
  await sees(page, '[aria-label="As it was sent"] .notice', "The model saw it");
  await sees(page, '[aria-label="With legacy"] .notice', "would not have seen it");
  await sees(page, '[aria-label="As it was sent"] .removed', "<u>page 1</u>");
  await sees(page, '[aria-label="With legacy"] .added', "Placeholder");
  assert.equal(await page.locator("main u").count(), 0);

  await page.setViewportSize(phone);
  assert.ok(await page.locator(".whatif").evaluate((view) => view.scrollWidth <= innerWidth));
});

test("the shadow engine is beside the serving one, for a session and for all", async (t) => {
  for (const hash of [{ session: "s", view: "what-if" }, { view: "health" }]) {
    const page = await open(t, browser, gateway, hash);
    await sees(page, '[aria-label="The shadow engine"]', /Serving100\.0%.*recall, as shadow\d/);
    await sees(page, "p", "6 steps of 1 session");
  }
});
