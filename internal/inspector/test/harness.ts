// Real gateways and a real browser. The tests run from the repository's root.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import type { TestContext } from "node:test";
import { type Browser, chromium, type Page } from "playwright-core";

const scratch = mkdtempSync(join(tmpdir(), "inspector-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

function build(): string {
  const path = join(scratch, "pipeline");
  execFileSync("go", ["build", "-o", path, "./cmd/pipeline"], { stdio: "inherit" });
  return path;
}

const binary = process.env.TURNPIPE_BINARY ?? build();

export interface Gateway {
  url: string;
  /** Sends a request that must succeed, and returns the answer's text. */
  send(method: string, path: string, body?: unknown, token?: string): Promise<string>;
  say(key: string, content: string, token?: string): Promise<string>;
  stop(): Promise<void>;
}

export async function serve(flags: string[], config: object = {}): Promise<Gateway> {
  const folder = mkdtempSync(join(scratch, "node-"));
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  const own = [
    "--listen=127.0.0.1:0",
    "--bus-listen=127.0.0.1:0",
    `--data=${join(folder, "data")}`,
    `--config=${join(folder, "config.json")}`,
  ];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("PIPELINE_")));
  const child = spawn(binary, ["serve", ...own, ...flags], { env });
  const exited = once(child, "exit");
  const url = await new Promise<string>((resolve, reject) => {
    let output = "";
    const read = (data: Buffer) => {
      output += data;
      const address = /inspector is at (\S+)\/\n/.exec(output)?.[1];
      if (address) resolve(address);
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    exited.then(() => reject(new Error(`the gateway exited: ${output}`)), reject);
  });
  const send: Gateway["send"] = async (method, path, body, token = "none") => {
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
    const response = await fetch(url + path, { method, headers, body: body === undefined ? null : JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text;
  };
  return {
    url,
    send,
    say: (key, content, token) =>
      send("POST", `/s/${encodeURIComponent(key)}/v1/chat/completions`, { model: "m", messages: [{ role: "user", content }] }, token),
    async stop() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

export function launch(): Promise<Browser> {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "put chromium on PATH, or its path in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Opens the inspector. The test fails if the page throws, breaks its policy, or asks another origin for anything. */
export async function open(t: TestContext, browser: Browser, gateway: Gateway, hash: Record<string, string>): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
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
