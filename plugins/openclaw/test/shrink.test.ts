import assert from "node:assert/strict";
import { test } from "node:test";
import type { Block } from "../src/host.ts";
import { bytesOf, shrink } from "../src/shrink.ts";

const limit = 10_000;
const text = (words: string) => ({ type: "text", text: words });
const image = (bytes: number) => ({ type: "image", data: "A".repeat(bytes) });

function shrunk(content: string | Block[]): Block[] {
  const message = shrink({ role: "assistant", content }, limit);
  assert.ok(bytesOf(message) <= limit && bytesOf(message) > limit / 2, `it has ${bytesOf(message)} bytes`);
  return message.content as Block[];
}

test("as many attachments stay as fit beside the words", () => {
  const types = shrunk([image(5000), text("three"), image(4000), image(4500)]).map((block) => block.type);
  assert.deepEqual(types, ["text", "text", "image", "image"]);
});

test("a long text keeps both its ends, in whole characters, and a small attachment", () => {
  for (const unit of ["a", "語", "😀", "\u0001"]) {
    const long = `start ${unit.repeat(50_000)} end`;
    for (const content of [long, [text(long)]]) assert.match(shrunk(content)[0]?.text ?? "", /^start \P{Surrogate}+ end$/u);
    assert.deepEqual(shrunk([text(long), image(100)])[1], image(100));
  }
});

test("tool calls keep their ids, and only long arguments are cut", () => {
  const call = (id: string, body: string) => ({ type: "toolCall", id, name: "write", arguments: { body } });
  const [words, short, long] = shrunk([text("Writing."), call("a", "short"), call("b", "x".repeat(50_000))]);
  assert.deepEqual([words, short, long?.id], [text("Writing."), call("a", "short"), "b"]);
  assert.match(JSON.stringify(long?.arguments), /xxx.*characters left out/);
});
