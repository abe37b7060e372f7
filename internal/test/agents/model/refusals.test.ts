// The agents' suites pass when the model refuses nothing. This shows that it would refuse.
import assert from "node:assert/strict";
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { test } from "node:test";
import type { Api } from "./api.ts";
import { Chat } from "./chat.ts";
import { Messages } from "./messages.ts";
import { Responses } from "./responses.ts";

type Case = [refusal: RegExp, change: object, headers?: IncomingHttpHeaders];

const account = { key: "key", window: 1000 };
const bearer = { authorization: "Bearer key" };
const user = (...content: object[]) => ({ role: "user", content });
const tooLong = { role: "user", content: "long ".repeat(1000) };

/** The blocks or items of a reply that calls a tool. */
function replyTo(api: Api, body: object, headers: IncomingHttpHeaders): Record<string, unknown>[] {
  let json = "";
  const response = { writeHead() {}, end: (text: string) => (json = text) } as unknown as ServerResponse;
  api.accept(body, headers).send(response, { text: "", calls: [{ id: "c1", tool: { name: "read" }, args: {} }] });
  const { content, output } = JSON.parse(json);
  return content ?? output;
}

function assertRefusals(api: Api, valid: object, headers: IncomingHttpHeaders, cases: Case[]): void {
  api.accept(valid, headers);
  for (const [refusal, change, otherHeaders = headers] of cases) {
    assert.throws(() => api.accept({ ...valid, ...change }, otherHeaders), refusal, `${refusal} for ${JSON.stringify(change)}`);
  }
}

test("the Messages server is strict", () => {
  const api = new Messages(account);
  const headers = { "x-api-key": "key", "anthropic-version": "2023-06-01" };
  const text = { type: "text", text: "Hello" };
  const marked = (ttl: string) => ({ ...text, cache_control: { type: "ephemeral", ttl } });
  const first = { model: "m", max_tokens: 100, thinking: { type: "adaptive" }, messages: [user(text)] };
  const [thinking = {}, call = {}] = replyTo(api, first, headers);
  const result = { type: "tool_result", tool_use_id: "c1", content: "Done" };
  const loop = (content: object[], ...results: object[]) => ({ messages: [user(text), { role: "assistant", content }, user(...results)] });

  assertRefusals(api, { ...first, ...loop([thinking, call], result, text) }, headers, [
    [/x-api-key/, {}, { "anthropic-version": "2023-06-01" }],
    [/anthropic-version/, {}, { "x-api-key": "key" }],
    [/seed: Extra/, { seed: 1 }],
    [/text\.phase: Extra/, { messages: [user({ ...text, phase: "x" })] }],
    [/context_management: Extra/, { context_management: {} }],
    [/max_tokens: Field/, { max_tokens: undefined }],
    [/maximum allowed/, { max_tokens: 200_000 }],
    [/non-whitespace/, { messages: [user({ ...text, text: "" })] }],
    [/must follow/, { messages: [{ role: "system", content: "Be brief" }, user(text)] }],
    [/without `tool_result`/, loop([thinking, call], text)],
    [/without `tool_result`/, loop([thinking, call], text, result)],
    [/unexpected `tool_use_id`/, { messages: [user(result)] }],
    [/maximum of 4/, { messages: [user(...Array(5).fill(marked("5m")))] }],
    [/ttl='1h'/, { messages: [user(marked("5m"), marked("1h"))] }],
    [/Invalid `signature`/, loop([{ ...thinking, signature: "other" }, call], result)],
    [/Invalid `signature`/, loop([{ ...thinking, thinking: "other" }, call], result)],
    [/different conversation/, { system: "digest-0001" }],
    [/cannot be modified/, loop([call], result)],
    [/prompt is too long/, { messages: [tooLong] }],
  ]);
});

test("the Responses server is strict", () => {
  const api = new Responses(account);
  const question = user({ type: "input_text", text: "Hello" });
  const first = { model: "m", store: false, include: ["reasoning.encrypted_content"], input: [question] };
  const [reasoning = {}, call = {}] = replyTo(api, first, bearer);
  const output = { type: "function_call_output", call_id: "c1", output: "Done" };

  assertRefusals(api, { ...first, input: [question, reasoning, call, output] }, bearer, [
    [/API key/, {}, {}],
    [/Unknown parameter: 'stop'/, { stop: "x" }],
    [/Unknown parameter: 'input\[0\].name'/, { input: [{ ...question, name: "x" }] }],
    [/Invalid value/, { input: [{ ...question, role: "assistant" }] }],
    [/No tool output/, { input: [question, reasoning, call] }],
    [/No tool call/, { input: [question, output] }],
    [/could not be verified/, { input: [question, { ...reasoning, encrypted_content: "other" }] }],
    [/not persisted/, { input: [question, { ...reasoning, encrypted_content: undefined }] }],
    [/not persisted/, { input: [question, { type: "item_reference", id: call.id }] }],
    [/Previous response/, { previous_response_id: "resp_other" }],
    [/exceeds the context window/, { input: [tooLong] }],
  ]);
});

test("the chat server is strict", () => {
  const call = { role: "assistant", tool_calls: [{ id: "c1", function: { name: "read" } }] };
  const result = { role: "tool", tool_call_id: "c1", content: "Done" };

  assertRefusals(new Chat(account), { model: "m", messages: [call, result] }, bearer, [
    [/API key/, {}, {}],
    [/Unknown parameter: 'thinking'/, { thinking: {} }],
    [/cache_control/, { messages: [user({ type: "text", text: "Hello", cache_control: {} })] }],
    [/No result/, { messages: [call] }],
    [/no such call/, { messages: [result] }],
    [/your messages resulted/, { messages: [tooLong] }],
    [/1000 in the completion/, { max_tokens: 1000 }],
  ]);
});
