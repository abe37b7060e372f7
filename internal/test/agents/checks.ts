// What must hold once a scenario has been played. The tests run in order.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { binary } from "../testjs/gateway.ts";
import { apiKey, type Client } from "./clients/agent.ts";
import { failureOf } from "./proxy.ts";
import { marksOfReply } from "./script.ts";
import { assertTranscript, hashOf, readSession, repliesIn, type Session, sessionOf } from "./sessions.ts";
import type { Stage } from "./stage.ts";

function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) =>
    entry.isFile() ? [join(entry.parentPath, entry.name)] : [],
  );
}

function figuresOf({ model, proxy, sessions }: Stage<Client>): string {
  const sideKinds = model.received.map((call) => call.kind).filter((kind) => kind !== "step" && kind !== "gateway summary");
  const byKind = [...new Set(sideKinds)].map((kind) => `${sideKinds.filter((other) => other === kind).length} ${kind}`);
  const compactions = (by: string) => sessions.flatMap((session) => session.compactions).filter((engine) => engine === by).length;
  const figures = [
    `${proxy.exchanges.length} requests`,
    `${sideKinds.length} side calls${byKind.length > 0 ? ` (${byKind.join(", ")})` : ""}`,
    `${sessions.length} sessions`,
    `${compactions("client")} compactions of its own`,
    `${compactions("legacy")} by the gateway`,
  ];
  return figures.join(", ");
}

export function checkOutcome(stage: Stage<Client>): void {
  const { conversations, model, proxy } = stage;
  const ownSessions = () => conversations.map((conversation) => sessionOf(conversation, stage.sessions));

  test("no request failed at the gateway", async () => {
    await stage.finish();
    const failures = proxy.exchanges.filter((exchange) => exchange !== stage.aborted).flatMap((exchange) => failureOf(exchange) ?? []);
    assert.deepEqual(failures, []);
  });

  if (stage.cast.hidesWindow) {
    test("the model refused requests only for their length, and at most one for each compaction", () => {
      for (const refusal of model.refusals) assert.match(refusal, /too long|context window/);
      const compactions = stage.sessions.flatMap((session) => session.compactions).length;
      assert.ok(model.refusals.length >= 1 && model.refusals.length <= compactions, `it refused ${model.refusals.length}`);
    });
  } else {
    test("the model refused no request", () => assert.deepEqual(model.refusals, []));
  }

  test("each run gave the inspector's link", () => {
    for (const { output } of stage.home.programs) assert.match(output, /the inspector is at http:/);
  });

  test("the provider got its own key and no other, and the gateway kept none", () => {
    const keys = [apiKey, stage.key];
    for (const { headers } of model.received) {
      assert.deepEqual(new Set(keys.filter((key) => JSON.stringify(headers).includes(key))), new Set([stage.key]));
    }
    const files = filesIn(stage.launcher.data);
    const holding = (text: string) => files.filter((file) => readFileSync(file).includes(text));
    assert.notDeepEqual(holding(stage.current.turns[0]?.prompt ?? ""), [], "the search cannot read the files");
    assert.deepEqual(keys.flatMap(holding), []);
    assert.ok(!keys.some((key) => stage.output().includes(key)), "a key was printed");
  });

  test("each step's prompt had its own conversation, and no other", () => assert.deepEqual(model.wrongHistories, []));

  test("each conversation is whole in one session, with nothing foreign", () => {
    for (const conversation of conversations)
      assertTranscript(conversation, sessionOf(conversation, stage.sessions), stage.client.preamble);
  });

  test("sessions have the right keys and parents", () => {
    for (const conversation of conversations) {
      const { key, parentKey } = sessionOf(conversation, stage.sessions);
      const named = conversation.key ?? conversation.parent?.key;
      if (conversation.key) assert.equal(key, conversation.key);
      assert.equal(key.split("/")[0], named?.split("/")[0] ?? "auto");
      assert.equal(parentKey || undefined, conversation.parent?.key, `the parent of ${conversation.name}`);
    }
  });

  test("any other session is one side call with no id and no history", () => {
    const own = ownSessions();
    const hasNoHistory = model.received.filter((call) => call.request?.messages.every((message) => message.role !== "assistant"));
    const allowed = stage.client.sessionKey() ? [] : hasNoHistory.flatMap((call) => call.mark ?? []);
    for (const session of stage.sessions.filter((session) => !own.includes(session))) {
      assert.equal(session.prompts.length, 1, `the prompts of ${session.key}`);
      const unexpected = repliesIn(session).filter((mark) => !allowed.includes(mark));
      assert.deepEqual(unexpected, [], session.key);
    }
  });

  test("a conversation's prompts list tells its side calls from its turns", () => {
    const purposes: Record<string, string> = { step: "turn", "gateway summary": "summary" };
    const kinds = new Map(model.received.map((call) => [hashOf(call.body), call.kind]));
    const prompts = ownSessions().flatMap((session) => session.prompts);
    const mislabelled = prompts.flatMap(({ hash, purpose }) => {
      const kind = kinds.get(hash) ?? "unknown";
      return kind === "refused" || purpose === (purposes[kind] ?? "side") ? [] : [`a ${kind} call has the purpose ${purpose}`];
    });
    assert.deepEqual(mislabelled, []);
  });

  test("the client's compactions and the gateway's are recorded", () => {
    for (const conversation of conversations) {
      const { compactions } = sessionOf(conversation, stage.sessions);
      assert.equal(compactions.filter((engine) => engine === "client").length, conversation.compactions, conversation.name);
      assert.equal(
        compactions.includes("legacy"),
        conversation.outgrowsWindow ?? false,
        `the gateway's compactions of ${conversation.name}`,
      );
    }
  });

  test("the log gives back every prompt that the model got", () => {
    const logged = stage.sessions.flatMap((session) => session.prompts).map((prompt) => prompt.hash);
    const received = model.received.filter((call) => call.kind !== "count").map((call) => hashOf(call.body));
    assert.deepEqual(logged.sort(), received.sort());
  });

  test("every export replays", async () => {
    assert.notEqual(stage.sessions.length, 0);
    for (const { key } of stage.sessions) {
      const input = await stage.reader.send("GET", `/api/v1/sessions/${encodeURIComponent(key)}/export`);
      const replay = spawnSync(binary, ["replay", "-"], { input, encoding: "utf8" });
      assert.equal(replay.status, 0, `${key}: ${replay.stderr}`);
    }
  });

  if (/^(claude-code|codex)/.test(stage.cast.name)) {
    test("the agent's own logs import as the replies that the gateway recorded", async () => {
      const logs = filesIn(stage.home.path);
      // The gateway keeps what it had sent of a stopped reply, and an agent need not log that.
      const steps = conversations.flatMap((conversation) => conversation.turns.flatMap((turn) => turn.steps));
      const stopped = steps.filter((step) => step.stalls).flatMap(marksOfReply);
      const finishedIn = (session: Session) => repliesIn(session).filter((mark) => !stopped.includes(mark));
      for (const session of ownSessions()) {
        const log = logs.find((file) => file.endsWith(`${session.key.split("/").at(-1)}.jsonl`));
        assert.ok(log, `${session.key} has no log`);
        const key = `imported/${session.key}`;
        const imported = spawnSync(binary, ["import", log, `--session=${key}`, `--server=${stage.reader.url}`], { encoding: "utf8" });
        assert.equal(imported.status, 0, imported.stderr);
        assert.deepEqual(finishedIn(await readSession(stage.reader, { key })), finishedIn(session), log);
      }
    });
  }

  test("figures", (t) => t.diagnostic(`${stage.cast.name}: ${figuresOf(stage)}`));
}
