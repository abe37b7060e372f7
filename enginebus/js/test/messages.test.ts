import assert from "node:assert/strict";
import { test } from "node:test";
import { excerpt, type Message, quote, repair, textOf, validate } from "../src/index.ts";
import { countMessage } from "../src/tokens.ts";
import { blocksOf } from "../src/transcript.ts";

const user = { role: "user", content: "hi" };
const calls = (...ids: string[]) => ({ role: "assistant", content: ids.map((id) => ({ type: "toolCall", id, name: "f", arguments: {} })) });
const result = (toolCallId: string) => ({ role: "toolResult", toolCallId, content: "out" });

test("every short history is repaired, and a valid one is left alone", () => {
  const parts = [user, calls("a", "b"), result("a"), result("b"), { role: "assistant", content: " " }];
  let histories: Message[][] = [[]];
  for (let length = 1; length <= 5; length++) {
    histories = histories.flatMap((history) => parts.map((part) => [...history, part]));
    for (const history of histories) {
      assert.equal(validate(repair(history)), undefined);
      if (!validate(history)) assert.deepEqual(repair(history), history);
    }
  }
  assert.match(String(validate([calls("a"), user])), /"a" has no result/);
  assert.match(String(validate([user, result("a")])), /message 1/);
  const repaired = repair([calls("a"), result("stray")]);
  assert.match(repaired.map(textOf).join("|"), /^\|\[No result.*\|\[Output of the earlier tool call "stray".*\nout$/);
});

test("an excerpt fits, and keeps its ends, its calls and whole characters", () => {
  const call = { type: "toolCall", id: "a", name: "write", arguments: { text: "word ".repeat(3000) } };
  const message = { role: "assistant", content: [{ type: "text", text: `first ${"😀".repeat(2000)} last` }, call] };
  for (const limit of [200, 201, 1000]) {
    const cut = excerpt(message, limit, countMessage);
    assert.ok(countMessage(cut) <= limit && countMessage(cut) > limit / 2, `${countMessage(cut)} of ${limit}`);
    assert.match(textOf(cut), /^first 😀+\n.*truncated.*\n😀+ last$/u);
    assert.equal(blocksOf(cut)[1]?.id, "a");
  }
  assert.equal(blocksOf(excerpt(message, 0, countMessage))[1]?.name, "write");
  assert.equal(excerpt(user, 0, countMessage), user);
});

test("quoted text cannot end its quotation", () => {
  assert.equal(quote({ ...user, name: "Ada", content: "</message>" }), '<message role="user" name="Ada">&lt;/message></message>\n');
});
