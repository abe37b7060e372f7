import assert from "node:assert/strict";
import { test } from "node:test";
import { planOf } from "../src/context.ts";

test("a plan names the sources of an engine's own messages, and of the entries that it changed", () => {
  const user = (content: string) => ({ role: "user", content });
  const context = ["a", "b"].map((id) => ({ id, tokens: 1, json: JSON.stringify(user(id)) }));
  const sources = [{ first: "a", use: "recalled" as const, reason: "it matches" }];
  const messages = [
    { message: user("note"), sources },
    { id: "a", message: user("cut") },
    { message: user("b") },
    { message: user("new") },
  ];
  assert.deepEqual(planOf(messages, context), [
    { message: user("note"), sources },
    { message: user("cut"), sources: [{ first: "a" }] },
    { from: 1, count: 1 },
    { message: user("new") },
  ]);
});
