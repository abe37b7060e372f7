// An agent under the engine `recall`, whose model gets folded text back through tools that the agent never sees.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Agent } from "./clients/agent.ts";
import type { Request } from "./model/api.ts";
import { failureOf } from "./proxy.ts";
import { calling, marksIn, newMark, prose, type Step, words } from "./script.ts";
import { assertTranscript, sessionOf } from "./sessions.ts";
import type { Stage } from "./stage.ts";

const facts = ["The otter sleeps under the quince tree.", "The heron waits behind the walnut shed."];
/** Too far from its fact for a search to quote both. */
const endings = ["Here ends the tale of the orchard.", "Here ends the tale of the marsh."];

function readingTale(stage: Stage<Agent>, n: number): Step {
  const mark = newMark("file");
  const lines = [mark, prose(60), facts[n], prose(60), endings[n], prose(60)];
  return { text: "", calls: [calling(stage.client.readCall(stage.home.write(`project/tale${n}.txt`, `${lines.join("\n")}\n`)), [mark])] };
}

const has = (request: Request, text = "") => request.messages.some((message) => message.text.includes(text));

/** The steps of a model that finds a tale by its fact, reads it whole, and answers. */
function recalling(n: number, query: string): [search: Step, read: Step, answer: Step] {
  const args = { handle: "" };
  const search: Step = {
    text: "",
    calls: [calling({ name: "recall_search", args: { query } })],
    sees: (request) => assert.ok(!has(request, facts[n]) && !has(request, endings[n]), "the tale has not been folded"),
  };
  const read: Step = {
    text: "",
    calls: [calling({ name: "recall_read", args })],
    sees(request) {
      const found = request.messages.findLast((message) => message.role === "tool")?.text ?? "";
      const before = found.slice(0, found.indexOf(facts[n] ?? "") + 1);
      args.handle = before.match(/\[m\d+\]/g)?.at(-1) ?? assert.fail(`the search gave no handle for the fact: ${found}`);
      assert.ok(!has(request, endings[n]));
    },
  };
  return [search, read, { ...words(), sees: (request) => assert.ok(has(request, endings[n]), "the tale was not read whole") }];
}

export function playRecall(stage: Stage<Agent>): void {
  test("one long turn, which is folded as it goes", async () => {
    // The tales are apart, since a search also quotes what was said around a match.
    const notes = () => Array.from({ length: 8 }, () => stage.reading(250));
    await stage.say("Go through the archive.", readingTale(stage, 0), ...notes(), readingTale(stage, 1), ...notes(), words());
    assert.ok(!stage.model.received.some((call) => call.kind === "gateway summary"), "a model was asked for a summary");
  });

  test("a folded result comes back through the tools", () => stage.say("Continue, please.", ...recalling(0, "otter quince")));

  test("a SIGKILL between hidden rounds", async () => {
    const [search, read, answer] = recalling(1, "heron walnut");
    const lost: Step = { text: "", calls: [], sees: () => stage.launcher.killGateway() };
    await stage.say("Once more, please.", search, lost, read, answer);
    const turn = stage.current.turns.at(-1);
    assert.equal(turn?.asked, 4, "the search was made again");
    turn.steps = [search, read, answer];
    await stage.say("Thank you.", words());
  });

  test("the agent saw none of those calls", async () => {
    await stage.finish();
    const { exchanges } = stage.proxy;
    const hidden = stage.current.turns
      .flatMap((turn) => turn.steps.flatMap((step) => step.calls))
      .filter((call) => /^recall_/.test(call.name));
    const traffic = JSON.stringify(exchanges.map(({ body, reply }) => [body, reply]));
    assert.equal(hidden.length, 4);
    assert.deepEqual(
      hidden.flatMap((call) => [call.name, call.id]).filter((word) => traffic.includes(word)),
      [],
    );
    // Besides the request that was cut off, only those fail that come while the gateway is away or starting.
    const failures = exchanges.filter(({ status }) => status > 0 && status !== 503).flatMap((exchange) => failureOf(exchange) ?? []);
    assert.ok(failures.length <= 1, failures.join("\n"));
    assert.deepEqual(stage.model.refusals, []);
  });

  test("the transcript has each message and each hidden round once", () => {
    const session = sessionOf(stage.current, stage.sessions);
    // What the engine's tools give is checked where the model sees it.
    const messages = session.messages.map((message) =>
      message.hiddenFromClient && message.toolCallId ? { ...message, content: "" } : message,
    );
    assertTranscript(stage.current, { ...session, messages }, stage.client.preamble);
    assert.equal(messages.filter((message) => message.hiddenFromClient).length, 8);
    assert.equal(marksIn(JSON.stringify(stage.sessions.filter((other) => other !== session).map((other) => other.messages))).length, 0);
  });
}
