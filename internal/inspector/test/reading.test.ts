// The parts of the page that need no browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { plainText, readBody } from "../src/body.js";
import { diff, sharedEnds } from "../src/diff.js";

function lines(body: unknown): string[] {
  const { preamble, conversation } = readBody(typeof body === "string" ? body : JSON.stringify(body));
  return [...preamble, ...conversation].map((message) => `${message.role}> ${plainText(message)}`);
}

test("bodies of other shapes can be read", () => {
  const anthropic = {
    system: [{ type: "text", text: "Be brief." }],
    messages: [
      { role: "assistant", content: [{ type: "tool_use", name: "read", input: { path: "a" } }] },
      { role: "user", content: [{ type: "tool_result", content: "found" }] },
    ],
  };
  const responses = {
    instructions: "Be brief.",
    input: [
      { type: "function_call", name: "read", arguments: '{"path":"a"}' },
      { type: "function_call_output", output: "found" },
    ],
  };
  const start = ["system> Be brief.", "assistant> calls read: path: a"];
  assert.deepEqual(lines(anthropic), [...start, "user> result: found"]);
  assert.deepEqual(lines(responses), [...start, "tool> result: found"]);
  assert.deepEqual(lines({ input: "Hello" }), ["user> Hello"]);
  assert.deepEqual(lines("plain {text"), ["text> plain {text"]);
  assert.deepEqual(lines({ prompt: 1 }), ['text> {"prompt":1}']);
});

test("a diff gives back both lists, and keeps what they share", () => {
  for (const [before, after, shared] of [
    ["", "", ""],
    ["abc", "abcde", "abc"],
    ["aaa", "aa", "aa"],
    ["sokbokc", "sXbokcok", "sbokc"],
    ["abc", "xyz", ""],
  ] as const) {
    const hunks = diff([...before], [...after], (letter) => letter);
    const side = (name?: "removed" | "added") => hunks.flatMap((hunk) => ("same" in hunk ? hunk.same : name ? hunk[name] : [])).join("");
    assert.deepEqual([side("removed"), side("added"), side()], [before, after, shared]);
  }
});

test("the shared ends of two texts leave whole words between them", () => {
  for (const [before, after, removed, added] of [
    ["port 8080 is open", "port 8081 is open", "8080", "8081"],
    ["aa", "aaa", "aa", "aaa"],
    ["same", "same", "", ""],
    ["x 😀.", "x 😁.", "😀", "😁"],
  ] as const) {
    const [start, end] = sharedEnds(before, after);
    assert.deepEqual([before.slice(start, before.length - end), after.slice(start, after.length - end)], [removed, added]);
  }
});
