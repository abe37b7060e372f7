// What a user does with a client. Each function declares tests, which run in order.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { until } from "../testjs/gateway.ts";
import type { Agent, Client } from "./clients/agent.ts";
import type { Exchange } from "./proxy.ts";
import { marksIn, newTurn, words } from "./script.ts";
import { contextWindow, type Stage } from "./stage.ts";

async function toolLoops(stage: Stage<Client>): Promise<void> {
  await stage.say("Read the notes on the pump.", stage.reading(3, 5), { ...stage.reading(4), text: words(0).text.trim() }, words());
  await stage.say("What do you make of them?", words());
  await stage.say("Read one more.", stage.reading(3), words());
  await stage.say("And the last two.", stage.reading(3, 3), words());
}

async function subAgents(stage: Stage<Agent>): Promise<void> {
  const tasks = ["first", "second"].map((which) => {
    const child = stage.newConversation(`the ${which} sub-agent`, { parent: stage.current });
    const bothHaveBegun = (): boolean => tasks.every((task) => task.asked > 0);
    return newTurn(child, "Check one file, and report.", [{ ...stage.reading(3), waitsFor: bothHaveBegun }, words(1)]);
  });
  await stage.say("Have two helpers check the files.", ...stage.client.delegate(tasks), words());
  assert.deepEqual(
    tasks.map((task) => task.asked),
    [2, 2],
  );
  await stage.say("Thank them for me.", words());
}

async function abort(stage: Stage<Agent>): Promise<void> {
  const step = { ...words(1), stalls: true };
  const stopped = stage.client.say(newTurn(stage.current, "Tell me the long version.", [step]).prompt);
  const lastLine = step.text.split("\n").at(-1) ?? "";
  stage.aborted = await until("the reply to begin", () => stage.proxy.exchanges.find((exchange) => exchange.reply.includes(lastLine)));
  await sleep(500); // for the agent to take in what it was sent
  await stage.client.abort();
  await stopped;
  await until("the model's stream to be closed", () => stage.model.open === 0);
  assert.equal(stage.aborted.state, "left");
  await stage.say("The short version will do.", words());
}

async function compactAndGoOn(stage: Stage<Agent>): Promise<void> {
  const from = stage.model.received.length;
  await stage.client.compact();
  stage.current.compactions++;
  await stage.say("Where were we?", stage.reading(3), words());
  await stage.say("Go on from there.", words());
  const calls = stage.model.received.slice(from);
  const summaries = calls.filter((call) => call.kind === "summary").map((call) => call.mark);
  const held = marksIn(JSON.stringify(calls.find((call) => call.kind === "step")?.request));
  assert.ok(
    held.some((mark) => summaries.includes(mark)),
    "the model did not get the agent's summary",
  );
}

async function outgrowTheWindow(stage: Stage<Agent>): Promise<void> {
  for (let part = 1; part <= 10; part++) {
    await stage.say(`Go through part ${part} of the archive.`, stage.reading(250), stage.reading(250), words(20));
  }
  await stage.say("What is left to do?", words());
  stage.current.outgrowsWindow = true;
  const largest = Math.max(...stage.proxy.exchanges.map((exchange) => JSON.stringify(exchange.body).length / 4));
  assert.ok(largest > contextWindow, `the agent sent only ${largest} tokens`);
}

async function compactInMidTurn(stage: Stage<Agent>, t: TestContext): Promise<void> {
  if (!stage.client.newShortConversation) return t.skip("its driver cannot set a threshold");
  await stage.quiet();
  await stage.client.newShortConversation(24_000);
  stage.begin("the short conversation");
  const from = stage.model.received.length;
  const rounds = [250, 250, 250, 250, 3].map((lines) => stage.reading(lines));
  await stage.say("Go through the whole ledger.", ...rounds, words());
  await stage.say("What did it say?", words());
  stage.current.compactions = stage.model.received.slice(from).filter((call) => call.kind === "summary").length;
  assert.notEqual(stage.current.compactions, 0);
}

function capOf(body: unknown): number {
  return (body as { max_tokens?: number }).max_tokens ?? 0;
}

/** Holds for one API on both sides, while the history fits. */
function testTransparency(stage: Stage<Client>): void {
  if (stage.cast.api !== stage.cast.backend) return;
  test("so far, the model got each request as it was sent", async () => {
    await stage.quiet();
    // The gateway asks for usage, and lowers a cap on the reply that is above the whole window.
    const comparable = ({ url, headers, body }: Pick<Exchange, "url" | "headers" | "body">, sent = body) => ({
      query: url.split("?")[1],
      betas: headers["anthropic-beta"],
      body: { ...(body as object), stream_options: null, ...(capOf(sent) > contextWindow && { max_tokens: null }) },
    });
    const sent = stage.proxy.exchanges.filter((exchange) => exchange.method === "POST");
    const { received } = stage.model;
    const wasReceived = (request: Exchange) =>
      received.some((got) => isDeepStrictEqual(comparable(got, request.body), comparable(request)));
    const changed = sent.flatMap((request, n) => (wasReceived(request) ? [] : [n]));
    assert.deepEqual(changed, [], "the requests with these numbers were changed or held back");
    assert.equal(received.length, sent.length);
  });
}

export function playApp(stage: Stage<Client>): void {
  test("tool loops", () => toolLoops(stage));
}

export function playLongRun(stage: Stage<Agent>): void {
  test("a run that outgrows the model's window", () => outgrowTheWindow(stage));
  test("its own compaction after the gateway's", () => compactAndGoOn(stage));
}

export function playAgent(stage: Stage<Agent>): void {
  test("tool loops", () => toolLoops(stage));
  test("parallel sub-agents", () => subAgents(stage));
  test("an abort in mid-stream", () => abort(stage));

  test("a resume in a new process", async () => {
    await stage.quiet();
    await stage.client.resume();
    await stage.say("I am back. Read the latest notes.", stage.reading(3), words());
  });

  test("its own compaction", async () => {
    for (const topic of ["boiler", "gate", "ledger"]) await stage.say(`Tell me all about the ${topic}.`, words(60));
    await compactAndGoOn(stage);
  });

  test("a new conversation", async () => {
    await stage.quiet();
    await stage.client.newConversation();
    stage.begin("the second conversation");
    await stage.say("Read the notes on the pump.", stage.reading(3), words());
    await stage.say("What do you make of them?", words());
  });

  testTransparency(stage);
  playLongRun(stage);
  test("its own compaction in the middle of its first turn", (t) => compactInMidTurn(stage, t));
}
