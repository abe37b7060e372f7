// A plugin with the habits of those that are published for OpenClaw, on a gateway with several tenants.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { newFolder, serve, start, until } from "../../../internal/test/testjs/gateway.ts";
import { startModel } from "./model.ts";

const model = await startModel();
const gateway = await serve([`--upstream=${model.url}`, "--engine-tools=always"]);
const state = newFolder();
const command = ["enginebus/js/dist/openclaw/cli.js", "enginebus/js/test/plugins/archivist", "--state", state];
const host = start(process.execPath, command, { PIPELINE_BUS_URL: gateway.busUrl });
after(() => Promise.all([host.stop(), gateway.stop()]));
await host.says(/serving archivist/);
await gateway.send("PUT", "/api/v1/slots/contextEngine", { id: "archivist" });

async function send(tenant: string, method: string, path: string, body?: object) {
  const headers = { "content-type": "application/json", ...(tenant && { "x-tenant": tenant }) };
  const response = await fetch(gateway.url + path, { method, headers, body: body ? JSON.stringify(body) : null });
  const text = await response.text();
  assert.ok(response.ok, text);
  assert.equal(response.headers.get("x-context-degraded"), null);
  return text && JSON.parse(text);
}

async function say(tenant: string, key: string, content: string): Promise<string> {
  const reply = await send(tenant, "POST", `/s/${key}/v1/chat/completions`, { model: "m", messages: [{ role: "user", content }] });
  return reply.choices[0].message.content;
}

function folderOf(tenant: string): string {
  return tenant ? join(state, "tenants", readdirSync(join(state, "tenants")).find((name) => name.startsWith(`${tenant}-`)) ?? "") : state;
}

const stored = (tenant: string) => readFileSync(join(folderOf(tenant), "rows.jsonl"), "utf8");

test("tenants with one key see nothing of each other, even through a tool that searches everything", async () => {
  for (const tenant of ["acme", "../acme", ""]) await say(tenant, "main", `secret of <${tenant}>`);
  for (const tenant of ["acme", "../acme", ""]) {
    assert.equal(await say(tenant, "main", 'call archive_list {"everywhere":true}'), `secret of <${tenant}>`);
    assert.equal(model.requests.at(-1)?.messages[0]?.content, `secret of <${tenant}>`);
  }
  assert.equal(JSON.parse(stored("acme").split("\n")[0] ?? "").home, folderOf("acme"));
});

test("a key that is used again after a deletion starts with nothing", async () => {
  await say("acme", "again", "before");
  await send("acme", "DELETE", "/api/v1/sessions/again");
  await until("the plugin to hear of it", () => stored("acme").includes('"ended":"deleted"'));
  await say("acme", "again", "after");
  assert.equal(await say("acme", "again", "call archive_list"), "after");
  assert.doesNotMatch(JSON.stringify(model.requests.at(-1)), /before/);
});

test("no field has a bare key, and all have the same one for a session", async () => {
  const route = "/api/v1/sessions/PARENT";
  await say("acme", "PARENT", "hello");
  await send("acme", "POST", `${route}/compact`, {});
  const child = await send("acme", "POST", `${route}/subagents`, { childSessionKey: "CHILD", start: true });
  await say("acme", "CHILD", "hello");
  await send("acme", "POST", `${route}/subagents/${child.id}/end`, { reason: "completed" });
  await until("the child's end", () => stored("acme").includes("onSubagentEnded"));
  const { sessionId } = await send("acme", "GET", route);
  assert.deepEqual(new Set(stored("acme").match(/(PARENT|CHILD)[^"]*/g)), new Set([`PARENT@${sessionId}`, `CHILD@${child.id}`]));
});

test("summaries that are begun after a call has returned are the model's", async () => {
  await say("", "summed", "summarise");
  const outcomes = () => stored("").match(/(summary|truncated): [^"]*/g) ?? [];
  await until("three summaries", () => outcomes().length === 3);
  assert.deepEqual(
    outcomes().sort(),
    ["at once", "later", "soon"].map((label) => `summary: re: Sum up ${label}.`),
  );
  const asked = model.requests.filter(({ messages }) => messages.at(-1)?.content.startsWith("Sum up"));
  assert.deepEqual(
    asked.map((request) => request.model),
    ["m", "m", "m"],
  );
});

test("a completion that fails is reported, though the plugin says nothing", async () => {
  await say("acme", "dear", "overspend");
  await host.says(/call to a model has failed: the model "openai\/dear" is not the session's/);
});

test("a tool's failure is an error result, and tools that cannot be offered are named", async () => {
  assert.match(await say("acme", "fire", 'call archive_list {"fail":true}'), /the archive is on fire/);
  assert.deepEqual(
    model.requests.at(-1)?.tools?.map((tool) => tool.function.name),
    ["archive_list"],
  );
  assert.match(host.output(), /archive\.bad is not offered: a name must.*archive_wipe is not offered: it is optional/s);
});

test("a call that the plugin's process does not outlive is made again", async () => {
  await say("acme", "crashing", "crash");
  assert.equal(await say("acme", "crashing", "call archive_list"), "crash");
});

test("the host stops with all its processes", async () => {
  assert.equal(await host.stop("SIGTERM"), 0); // this waits for every holder of its output
});
