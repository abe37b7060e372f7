// scripts/agents-e2e runs this. Each agent has a gateway and a model of its own, and its tests run in order.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { binary, type Gateway, serve, until } from "../testjs/gateway.ts";
import { type Agent, Home } from "./agent.ts";
import { Model } from "./model.ts";
import { Opencode } from "./opencode.ts";
import { Pi } from "./pi.ts";
import { type Exchange, failureOf, RecordingProxy } from "./proxy.ts";
import { Qwen } from "./qwen.ts";
import { type Conversation, marksIn, newMark, newTurn, prose, type Step, words } from "./script.ts";
import { assertTranscript, hashOf, readSessions, repliesIn, type Session, sessionOf } from "./sessions.ts";

type Driver = new (home: Home, baseUrl: string) => Agent;

const drivers: Record<string, Driver> = { pi: Pi, opencode: Opencode, "qwen-code": Qwen };
/** The model's real window, which only the gateway is told of. */
const contextWindow = 64_000;

function scenarios(name: string, Driver: Driver): void {
  const conversations: Conversation[] = [];
  const model = new Model(contextWindow, conversations);
  const proxy = new RecordingProxy();
  const home = new Home();
  let gateway: Gateway;
  let agent: Agent;
  let current: Conversation;
  let aborted: Exchange | undefined;
  let sessions: Session[] = [];

  function newConversation(name: string, more: Partial<Conversation>): Conversation {
    const conversation = { name, turns: [], compactions: 0, ...more };
    conversations.push(conversation);
    return conversation;
  }

  /** A reply that reads new files, one of each length in lines. */
  function reading(...lengths: number[]): Step {
    const calls = lengths.map((lines) => {
      const id = newMark("call");
      const mark = newMark("file");
      const path = home.write(`project/notes${id.slice(-4)}.txt`, `${mark}\n${prose(lines)}\n`);
      return { ...agent.readCall(path), id, returns: [mark] };
    });
    return { text: "", calls };
  }

  async function say(request: string, ...steps: Step[]): Promise<void> {
    const turn = newTurn(current, request, steps);
    const shown = await agent.say(turn.prompt);
    assert.equal(shown.trim(), steps.at(-1)?.text);
  }

  /** Waits out the side calls that follow a turn. */
  async function quiet(): Promise<void> {
    await until("the agent's requests to end", async () => {
      const count = proxy.exchanges.length;
      await sleep(500);
      return proxy.exchanges.length === count && proxy.exchanges.every((exchange) => exchange.state !== "open");
    });
  }

  async function compactAndGoOn(): Promise<void> {
    const from = model.received.length;
    await agent.compact();
    current.compactions++;
    await say("Where were we?", reading(3), words());
    await say("Go on from there.", words());
    const calls = model.received.slice(from);
    const summaries = calls.filter((call) => call.kind === "summary").map((call) => call.mark);
    const held = marksIn(JSON.stringify(calls.find((call) => call.kind === "step")?.request));
    assert.ok(
      held.some((mark) => summaries.includes(mark)),
      "the model did not get the agent's summary",
    );
  }

  before(async () => {
    agent = new Driver(home, `${await proxy.listen()}/auto/v1`);
    gateway = await serve([`--upstream=${await model.listen(agent)}`, `--context-window=${contextWindow}`]);
    proxy.target = gateway.url;
    await agent.start();
    current = newConversation("the first conversation", { key: agent.sessionKey() });
  });

  after(async () => {
    if (process.env.AGENTS_RECORD) record(process.env.AGENTS_RECORD);
    await Promise.all([gateway?.stop(), agent?.stop()]);
  });

  function record(folder: string): void {
    const write = (part: string, rows: object[]) =>
      writeFileSync(join(folder, `${name}.${part}.jsonl`), rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
    mkdirSync(folder, { recursive: true });
    write("client", proxy.exchanges);
    write("model", model.received);
    write("sessions", sessions);
    writeFileSync(join(folder, `${name}.gateway.log`), gateway?.output() ?? "");
  }

  test("tool loops", async () => {
    await say("Read the notes on the pump.", reading(3, 5), { ...reading(4), text: words(0).text.trim() }, words());
    await say("What do you make of them?", words());
    await say("Read one more.", reading(3), words());
  });

  test("parallel sub-agents", async () => {
    const tasks = ["first", "second"].map((which) => {
      const child = newConversation(`the ${which} sub-agent`, { parent: current });
      return newTurn(child, "Check one file, and report.", [reading(3), words(1)]);
    });
    for (const task of tasks) Object.assign(task.steps[0] ?? {}, { meets: tasks });
    const calls = agent.delegateCalls(tasks.map((task) => task.prompt)).map((call) => {
      const given = tasks.filter((task) => JSON.stringify(call.args).includes(task.prompt));
      return { ...call, id: newMark("call"), returns: given.flatMap((task) => marksIn(task.steps.at(-1)?.text ?? "")) };
    });
    await say("Have two helpers check the files.", { text: "", calls }, words());
    assert.deepEqual(
      tasks.map((task) => task.asked),
      [2, 2],
    );
    await say("Thank them for me.", words());
  });

  test("an abort in mid-stream", async () => {
    const step = { ...words(1), stalls: true };
    const stopped = agent.say(newTurn(current, "Tell me the long version.", [step]).prompt);
    const lastLine = step.text.split("\n").at(-1) ?? "";
    aborted = await until("the reply to begin", () => proxy.exchanges.find((exchange) => exchange.reply.includes(lastLine)));
    await sleep(500); // for the agent to take in what it was sent
    await agent.abort();
    await stopped;
    await until("the model's stream to be closed", () => model.open === 0);
    assert.equal(aborted.state, "left");
    await say("The short version will do.", words());
  });

  test("a resume in a new process", async () => {
    await quiet();
    await agent.resume();
    await say("I am back. Read the latest notes.", reading(3), words());
  });

  test("its own compaction", async () => {
    for (const topic of ["boiler", "gate", "ledger"]) await say(`Tell me all about the ${topic}.`, words(60));
    await compactAndGoOn();
  });

  test("a new conversation", async () => {
    await quiet();
    await agent.newConversation();
    current = newConversation("the second conversation", { key: agent.sessionKey() });
    await say("Read the notes on the pump.", reading(3), words());
    await say("What do you make of them?", words());
  });

  test("so far, the model got each request as it was sent", async () => {
    await quiet();
    const comparable = (body: unknown) => ({ ...(body as object), stream_options: null });
    const received = model.received.map((call) => comparable(call.request));
    const changed = proxy.exchanges.flatMap(({ body }, n) => (received.some((got) => isDeepStrictEqual(got, comparable(body))) ? [] : [n]));
    assert.deepEqual(changed, [], "the requests with these numbers were changed or held back");
    assert.equal(received.length, proxy.exchanges.length);
  });

  test("a run that outgrows the model's window", async () => {
    for (let part = 1; part <= 10; part++) await say(`Go through part ${part} of the archive.`, reading(250), reading(250), words(20));
    await say("What is left to do?", words());
    const largest = Math.max(...proxy.exchanges.map((exchange) => JSON.stringify(exchange.body).length / 4));
    assert.ok(largest > contextWindow, `the agent sent only ${largest} tokens`);
  });

  test("its own compaction after the gateway's", compactAndGoOn);

  test("no request failed at the gateway", async () => {
    await quiet();
    await agent.stop();
    const failures = proxy.exchanges.filter((exchange) => exchange !== aborted).flatMap((exchange) => failureOf(exchange) ?? []);
    assert.deepEqual(failures, []);
  });

  test("the model refused no request", () => assert.deepEqual(model.refusals, []));

  test("each step's prompt had its own conversation, and no other", () => assert.deepEqual(model.wrongHistories, []));

  test("each conversation is whole in one session, with nothing foreign", async () => {
    sessions = await readSessions(gateway);
    for (const conversation of conversations) assertTranscript(conversation, sessionOf(conversation, sessions));
  });

  test("sessions have the right keys and parents", () => {
    for (const conversation of conversations) {
      const { key, parentKey } = sessionOf(conversation, sessions);
      const named = conversation.key ?? conversation.parent?.key;
      if (conversation.key) assert.equal(key, conversation.key);
      assert.equal(key.split("/")[0], named?.split("/")[0] ?? "auto");
      assert.equal(parentKey || undefined, conversation.parent?.key, `the parent of ${conversation.name}`);
    }
  });

  test("any other session is one side call with no id and no history", () => {
    const own = conversations.map((conversation) => sessionOf(conversation, sessions));
    const hasNoHistory = model.received.filter((call) => call.request.messages.every((message) => message.role !== "assistant"));
    const allowed = agent.sessionKey() ? [] : hasNoHistory.flatMap((call) => call.mark ?? []);
    for (const session of sessions.filter((session) => !own.includes(session))) {
      assert.equal(session.prompts.length, 1, `the prompts of ${session.key}`);
      const unexpected = repliesIn(session).filter((mark) => !allowed.includes(mark));
      assert.deepEqual(unexpected, [], session.key);
    }
  });

  test("a conversation's prompts list tells its side calls from its turns", () => {
    const purposes: Record<string, string> = { step: "turn", "gateway summary": "summary" };
    const kinds = new Map(model.received.map((call) => [hashOf(call.request), call.kind]));
    const prompts = conversations.flatMap((conversation) => sessionOf(conversation, sessions).prompts);
    const mislabelled = prompts.flatMap(({ hash, purpose }) => {
      const kind = kinds.get(hash) ?? "unknown";
      return purpose === (purposes[kind] ?? "side") ? [] : [`a ${kind} call has the purpose ${purpose}`];
    });
    assert.deepEqual(mislabelled, []);
  });

  test("the agent's compactions and the gateway's are recorded", () => {
    for (const conversation of conversations) {
      const { compactions } = sessionOf(conversation, sessions);
      assert.equal(compactions.filter((engine) => engine === "client").length, conversation.compactions, conversation.name);
      assert.equal(compactions.includes("legacy"), conversation === current, `the gateway's compactions of ${conversation.name}`);
    }
  });

  test("the log gives back every request that the model got", () => {
    const logged = sessions.flatMap((session) => session.prompts).map((prompt) => prompt.hash);
    assert.deepEqual(logged.sort(), model.received.map((call) => hashOf(call.request)).sort());
  });

  test("every export replays", async () => {
    assert.notEqual(sessions.length, 0);
    for (const { key } of sessions) {
      const input = await gateway.send("GET", `/api/v1/sessions/${encodeURIComponent(key)}/export`);
      const replay = spawnSync(binary, ["replay", "-"], { input, encoding: "utf8" });
      assert.equal(replay.status, 0, `${key}: ${replay.stderr}`);
    }
  });

  test("figures", (t) => {
    const sideKinds = model.received.map((call) => call.kind).filter((kind) => kind !== "step" && kind !== "gateway summary");
    const byKind = [...new Set(sideKinds)].map((kind) => `${sideKinds.filter((other) => other === kind).length} ${kind}`);
    const compactions = (by: string) => sessions.flatMap((session) => session.compactions).filter((engine) => engine === by).length;
    const figures = [
      `${proxy.exchanges.length} requests`,
      `${sideKinds.length} side calls (${byKind.join(", ")})`,
      `${sessions.length} sessions`,
      `${compactions("client")} compactions of its own`,
      `${compactions("legacy")} by the gateway`,
    ];
    t.diagnostic(`${name}: ${figures.join(", ")}`);
  });
}

for (const name of process.env.AGENTS?.match(/\S+/g) ?? Object.keys(drivers)) {
  const driver = drivers[name];
  assert.ok(driver, `${name} is not one of ${Object.keys(drivers).join(", ")}`);
  describe(name, () => scenarios(name, driver));
}
