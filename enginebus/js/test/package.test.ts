// The SDK as its users get it: packed, and installed elsewhere.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, type TestContext, test } from "node:test";
import { binary, newFolder, serve, start, until } from "../../../internal/test/testjs/gateway.ts";

const project = newFolder();
const npm = (cwd: string, ...args: string[]) => execFileSync("npm", [...args, "--silent"], { cwd, encoding: "utf8" }).trim();
writeFileSync(join(project, "package.json"), '{"type": "module"}');
npm(project, "install", "--prefer-offline", "--no-audit", join(project, npm("enginebus/js", "pack", "--pack-destination", project)));

const gateway = await serve();
after(() => gateway.stop());

function installed(t: TestContext, command: string, ...args: string[]) {
  const child = start(join(project, "node_modules/.bin", command), args, { PIPELINE_BUS_URL: gateway.busUrl }, project);
  t.after(() => child.stop());
  return child;
}

function host(t: TestContext, folder: string, ...flags: string[]) {
  const state = newFolder();
  return { ...installed(t, "turnpipe-openclaw-host", resolve(folder), "--state", state, ...flags), state };
}

async function pipeline(...args: string[]) {
  const child = start(binary, [...args, "--server", gateway.url]);
  assert.equal(await child.exited, 0, child.output());
}

test("the example engine compiles, passes the checks, and stops cleanly", async (t) => {
  copyFileSync("enginebus/js/example/recent.ts", join(project, "recent.ts"));
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2023"];
  const compiler = start(resolve("node_modules/.bin/tsc"), [...flags, "recent.ts"], {}, project);
  assert.equal(await compiler.exited, 0, compiler.output());
  const worker = installed(t, "jiti", "recent.ts");
  await worker.says(/serving recent/);
  await pipeline("engines", "check", "recent");
  assert.equal(await worker.stop("SIGTERM"), 0);
});

test("OpenClaw's example plugin passes the checks, and serves turns", async (t) => {
  await host(t, "plugins/openclaw-example").says(/serving example/);
  await pipeline("engines", "check", "example");
  await pipeline("engines", "select", "example");
  for (const text of ["one", "two", "three"]) await gateway.say("example", text);
  const { id } = (await gateway.get("example", "/prompts")).data.at(-1);
  assert.equal((await gateway.get("example", `/prompts/${id}`)).messages[0].content, "Turns so far: 2.");
});

test("a plugin gets OpenClaw's helpers, and stores nothing twice", async (t) => {
  const plugin = host(t, "enginebus/js/test/plugins/greedy");
  await plugin.says(/serving greedy/);
  assert.match(plugin.output(), /grep is not offered.*on\(message_received\) is unused/s);
  await pipeline("engines", "select", "greedy");
  const notes = () => readFileSync(join(plugin.state, "agent/notes"), "utf8").trim().split("\n");
  for (const text of ["one", "shorten me"]) await gateway.say("greedy", text);
  await until("the rewrite", async () => (await gateway.get("greedy", "/messages")).data[2].message.content === "short");
  assert.deepEqual(
    notes().filter((note) => /^stored/.test(note)),
    ["stored user", "stored assistant", "stored user", "stored assistant"],
  );

  const route = "/api/v1/sessions/greedy/subagents";
  const { id } = JSON.parse(await gateway.send("POST", route, { childSessionKey: "kid" }));
  await gateway.send("POST", `${route}/${id}/rollback`, {});
  await until("the rollback", () => notes().includes(`rolled back kid@${id}`));
});

for (const besideOpenClaw of [false, true]) {
  test(`a plugin of several files runs, ${besideOpenClaw ? "beside its own copy of" : "without"} OpenClaw`, async (t) => {
    const folder = newFolder();
    cpSync("enginebus/js/test/plugins/journal", folder, { recursive: true });
    writeFileSync(join(folder, "settings.json"), '{"heading": "Diary"}');
    if (besideOpenClaw) {
      const copy = join(folder, "node_modules/openclaw");
      mkdirSync(copy, { recursive: true });
      writeFileSync(join(copy, "package.json"), '{"exports": {"./*": "./sdk.mjs"}}');
      writeFileSync(join(copy, "sdk.mjs"), 'export function delegateCompactionToRuntime() { throw new Error("the copy was called"); }');
    }
    const plugin = host(t, folder, "--config", join(folder, "settings.json"));
    await plugin.says(/serving journal/);
    assert.match(plugin.output(), /the journal is open.*session\.controls\.registerSessionAction, lifecycle\.onDispose is unused/s);
    await pipeline("engines", "select", "journal");
    const key = `journal-${besideOpenClaw}`;
    for (const text of ["one", "two"]) await gateway.say(key, text);
    const { id } = (await gateway.get(key, "/prompts")).data.findLast((prompt: { purpose: string }) => prompt.purpose === "turn");
    assert.equal((await gateway.get(key, `/prompts/${id}`)).messages[0].content, "Diary: digest of 2");
    await gateway.send("POST", `/api/v1/sessions/${key}/compact`, {});
    assert.doesNotMatch(JSON.stringify(await gateway.get(key, "/events")), /engine\.failed/);
    assert.equal(await plugin.stop("SIGTERM"), 0);
  });
}

test("a plugin that needs more of OpenClaw is told which part", async (t) => {
  const plugin = host(t, "enginebus/js/test/plugins/needy");
  assert.equal(await plugin.exited, 1);
  assert.match(plugin.output(), /needs openStore of "openclaw\/plugin-sdk\/sqlite"/);
  assert.deepEqual(readdirSync(join(plugin.state, "agent")), []);
});
