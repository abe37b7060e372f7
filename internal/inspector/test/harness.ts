// A real browser. The tests run from the repository's root.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { TestContext } from "node:test";
import { type BrowserContext, chromium, type Page } from "playwright-core";
import type { Gateway } from "../../test/testjs/gateway.js";

const desktop = { width: 1360, height: 860 };
export const phone = { width: 375, height: 667 };

export const pathOf = (key: string) => `/api/v1/sessions/${encodeURIComponent(key)}`;

/** Tests share one profile, which is much quicker. The page keeps nothing outside its own tab. */
export function launch(): Promise<BrowserContext> {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "put chromium on PATH, or its path in CHROMIUM");
  return chromium.launchPersistentContext("", {
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
    permissions: ["clipboard-read"],
  });
}

/** Opens the inspector. The test fails if the page throws, breaks its policy, or asks another origin for anything. */
export async function open(t: TestContext, browser: BrowserContext, gateway: Gateway, hash: Record<string, string>, viewport = desktop) {
  const page = await browser.newPage();
  await page.setViewportSize(viewport);
  const faults: string[] = [];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin !== gateway.url && faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${gateway.url}/#${new URLSearchParams(hash)}`);
  return page;
}

/** Waits for an element with some text. */
export const sees = (page: Page, selector: string, hasText: string | RegExp) => page.locator(selector, { hasText }).first().waitFor();

/** Asks whether the model saw a text, and waits for an answer that matches. */
export async function asks(page: Page, text: string, answer: RegExp): Promise<void> {
  const box = page.getByLabel("Find text");
  await box.fill("");
  await page.locator(".verdict").waitFor({ state: "detached" });
  await box.fill(text);
  await box.press("Enter");
  assert.match((await page.locator(".verdict").textContent()) ?? "", answer, text);
}

/** Waits for an element, and fails unless a reader can see it without scrolling. */
export async function inView(page: Page, selector: string, hasText: string | RegExp): Promise<void> {
  await sees(page, selector, hasText);
  const isInSight = await page
    .locator(selector, { hasText })
    .first()
    .evaluate(
      (element) =>
        new Promise((resolve) => new IntersectionObserver(([seen]) => resolve((seen?.intersectionRatio ?? 0) > 0.9)).observe(element)),
    );
  assert.ok(isInSight, `${selector} with ${hasText} is out of sight`);
}

export const copied = (page: Page) => page.evaluate(() => navigator.clipboard.readText());
