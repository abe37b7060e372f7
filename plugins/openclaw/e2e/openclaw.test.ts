// scripts/openclaw-e2e runs this. The tests of a suite share one conversation, and run in order.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, before, describe, test } from "node:test";
import { type Gateway, serve, until } from "../../../internal/test/testjs/gateway.ts";
import { selectFinder } from "../test/finder.ts";
import { startModel, summary } from "./model.ts";
import { OpenClaw, providerKey } from "./openclaw.ts";

const key = "agent:main:talk";
const install = ["plugins", "install", "--force", "--accept-capabilities"];
const model = await startModel();
const lastPrompt = () => JSON.stringify(model.turns.at(-1)?.messages);
const times = (text: string, part: string) => text.split(part).length - 1;

describe("the bridge in OpenClaw", () => {
  const openclaw = new OpenClaw();
  let gateway: Gateway;

  async function turn(text: string) {
    assert.equal(await openclaw.say(key, text), `reply ${model.turns.length}`, openclaw.output);
  }

  async function events(type: string) {
    return (await gateway.get(key, "/events?limit=5000")).data.filter((event: { type: string }) => event.type === type);
  }

  /** Every message of OpenClaw's was committed once, and those since the last reset are the current branch. */
  async function assertSameEntries() {
    const rows = openclaw.transcript();
    const messageIds = (part: typeof rows) => part.filter((row) => row.type === "message").map((row) => row.id);
    const ids = (entries: { id: string }[]) => entries.map((entry) => entry.id);
    const committed = (await events("turn.committed")).flatMap((event: { data: { entries: [] } }) => ids(event.data.entries));
    assert.deepEqual(committed, messageIds(rows));
    assert.deepEqual(
      ids((await gateway.get(key, "/messages")).data),
      messageIds(rows.slice(rows.findLastIndex((row) => row.type === "reset") + 1)),
    );
    return committed.length;
  }

  before(async () => {
    gateway = await serve(["--engine=recall", `--upstream=${model.url}`, "--keep-recent-tokens=40"]);
    await openclaw.configure(model.url);
    await openclaw.start();
    await turn("Said before the bridge was there: my locker code is 7741.");
    await openclaw.kill();
    await openclaw.command(...install, process.env.BRIDGE_ARCHIVE ?? "");
    await openclaw.command("config", "set", "plugins.entries.turnpipe.config.urls", JSON.stringify([gateway.url]));
    await openclaw.start();
  });
  after(() => Promise.all([openclaw.kill(), gateway?.stop()]));

  test("plain turns, after the earlier history is imported", async () => {
    await turn("My sister's parrot is called Biscotti.");
    await turn("What a fine day.");
    assert.equal(times(lastPrompt(), "7741"), 1);
    assert.equal(times(lastPrompt(), "Biscotti"), 1);
    assert.equal(await assertSameEntries(), 6);
  });

  test("a tool loop", async () => {
    model.script.push("tool", "tool");
    await turn("Read the note twice.");
    assert.equal(times(lastPrompt(), "water the ferns"), 2);
    assert.equal(await assertSameEntries(), 12);
  });

  test("the model calls a tool of the gateway's engine", async (t) => {
    const stopFinder = await selectFinder(gateway);
    t.after(() => gateway.send("PUT", "/api/v1/slots/contextEngine", { id: "recall" }).then(stopFinder));
    model.script.push("find");
    await turn("Look my code up.");
    assert.match(JSON.stringify(model.turns.at(-1)?.tools), /"turnpipe_context"/);
    assert.match(lastPrompt(), /- find: Finds a word/);
    assert.match(JSON.stringify(model.turns.at(-1)?.messages.findLast((message) => message.role === "tool")), /my locker code is 7741/);
    await assertSameEntries();
  });

  test("a failed turn", async () => {
    model.script.push("fail");
    assert.doesNotMatch((await openclaw.say(key, "This one fails.")) ?? "", /^reply/);
    await turn("This one does not.");
    assert.match(JSON.stringify(await gateway.get(key, "/messages")), /This one fails/);
    await assertSameEntries();
  });

  test("manual compaction", async () => {
    for (const topic of ["rain", "trains", "soup"]) await turn(`Let us talk of ${topic}. ${`More on ${topic}. `.repeat(40)}`);
    assert.match(await openclaw.call("sessions.compact", { key }), /"compacted":true/);
    await turn("Good evening.");
    assert.equal(times(lastPrompt(), summary), 1);
    assert.equal(times(lastPrompt(), "Biscotti"), 0);
    assert.equal(openclaw.transcript().filter((row) => row.type === "compaction").length, 0, "OpenClaw compacted by itself");
  });

  test("a fact from before the compaction reaches the model through recall", async () => {
    await turn("What is my sister's parrot called?");
    assert.equal(times(lastPrompt(), "My sister's parrot is called Biscotti."), 1);
  });

  test("overflow in a tool loop", async () => {
    await turn(`Now of bees. ${"More on bees. ".repeat(60)}`);
    await turn("Enough of those.");
    const compactions = (await events("compaction.recorded")).length;
    model.script.push("tool", "overflow");
    await turn("Read it a third time.");
    assert.equal((await events("compaction.recorded")).length, compactions + 1);
    assert.equal(model.turns.at(-1)?.messages.filter((message) => message.role === "tool").length, 1);
    await assertSameEntries();
  });

  test("/new", async () => {
    await openclaw.call("chat.send", { sessionKey: key, message: "/new", idempotencyKey: "new-1" });
    await until("the reset", () => openclaw.transcript().some((row) => row.type === "reset"));
    await turn("What is my sister's parrot called?");
    assert.equal(times(lastPrompt(), "Biscotti") + times(lastPrompt(), summary), 0);
    await assertSameEntries();
    assert.doesNotMatch(openclaw.output, /turnpipe: /, "the bridge has warned");
  });

  test("after an outage and a SIGKILL, both transcripts hold the same entries, once each", async (t) => {
    await gateway.stop("SIGKILL");
    await turn("Said during the outage.");
    model.script.push("tool");
    await turn("Read the note during the outage.");
    await openclaw.kill();
    gateway = await gateway.again();
    await openclaw.start();
    await until("the gateway to catch up without a turn", assertSameEntries);
    await turn("Back again.");
    assert.equal(times(lastPrompt(), "Said during the outage."), 1);
    t.diagnostic(`${await assertSameEntries()} entries`);
    assert.doesNotMatch(openclaw.output, /turnpipe: /, "the bridge has warned");
  });

  test("OpenClaw compacts by itself during an outage, and the gateway takes its summary", async () => {
    for (const topic of ["moss", "kites"]) await turn(`Let us talk of ${topic}. ${`More on ${topic}. `.repeat(40)}`);
    await gateway.stop("SIGKILL");
    assert.match(await openclaw.call("sessions.compact", { key }), /"compacted":true/);
    gateway = await gateway.again();
    await turn("Good night.");
    const written = openclaw.transcript().findLast((row) => row.type === "compaction");
    assert.ok(written?.summary);
    assert.equal((await gateway.get(key)).context.summary, written.summary);
    assert.equal(times(lastPrompt(), "Let us talk of moss."), 0);
    await assertSameEntries();
  });

  test("a sub-agent is a session under its parent", async () => {
    model.script.push("spawn");
    await openclaw.say(key, "Have someone count the ferns.");
    const child = await until("the sub-agent's end", async () =>
      (await gateway.get(key, "/subagents")).data.find((child: { state: string }) => child.state === "ended"),
    );
    assert.equal(child.reason, "completed");
    assert.match(JSON.stringify(await gateway.get(child.childSessionKey, "/messages")), /Count the ferns/);
  });

  test("the provider's key is nowhere in the data folder", async () => {
    assert.ok(model.keys.has(`Bearer ${providerKey}`));
    await gateway.stop("SIGTERM");
    const files = readdirSync(gateway.data, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
    const holding = (text: string) => files.filter((file) => readFileSync(join(file.parentPath, file.name)).includes(text));
    assert.notDeepEqual(holding("Biscotti"), [], "the search finds what is there");
    assert.deepEqual(holding(providerKey), []);
    assert.deepEqual(model.faults, []);
  });
});

test("the example plugin in OpenClaw", async (t) => {
  const openclaw = new OpenClaw();
  t.after(() => openclaw.kill());
  await openclaw.configure(model.url);
  await openclaw.command(...install, "-l", resolve("plugins/openclaw-example"));
  await openclaw.start();
  for (const turns of [0, 1, 2]) {
    await openclaw.say(key, "Hello.");
    assert.match(lastPrompt(), new RegExp(`Turns so far: ${turns}\\.`));
  }
});
