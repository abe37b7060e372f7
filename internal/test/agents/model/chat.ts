// OpenAI's Chat Completions.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import {
  type Account,
  type Api,
  type Content,
  demand,
  type Exchange,
  linesOf,
  type Message,
  newId,
  type Reply,
  sendJson,
  textOf,
  tokensOf,
} from "./api.ts";
import { checkFields, checkKey, checkName, refuse } from "./openai.ts";

interface ChatMessage {
  role: string;
  content?: Content;
  tool_calls?: { id: string; function: { name: string } }[];
  tool_call_id?: string;
}

interface Body {
  messages: ChatMessage[];
  stream?: boolean;
  max_tokens?: number;
  max_completion_tokens?: number;
  tools?: { type: string; function: { name: string; parameters?: object } }[];
}

const bodyFields = `model messages stream stream_options tools tool_choice parallel_tool_calls max_tokens max_completion_tokens temperature
  top_p stop seed n presence_penalty frequency_penalty response_format reasoning_effort verbosity store metadata user safety_identifier
  service_tier prompt_cache_key prompt_cache_retention`;
const roles: Record<string, Message["role"]> = {
  system: "system",
  developer: "system",
  user: "user",
  assistant: "assistant",
  tool: "tool",
};

function checkToolPairs(messages: ChatMessage[]): void {
  const open = new Set<string | undefined>();
  for (const message of messages) {
    if (message.role !== "tool" && open.size > 0) break;
    if (message.role === "tool") demand(open.delete(message.tool_call_id), `The result of ${message.tool_call_id} follows no such call.`);
    for (const call of message.tool_calls ?? []) open.add(call.id);
  }
  demand(open.size === 0, `No result follows ${[...open].join(", ")}.`);
}

function readMessage(message: ChatMessage, n: number): Message {
  const role = roles[message.role];
  demand(role, `Invalid value for 'messages[${n}].role': '${message.role}'.`, "invalid_value");
  checkFields(`messages[${n}].`, message, "role content name refusal tool_calls tool_call_id reasoning_content");
  for (const [i, part] of (Array.isArray(message.content) ? message.content : []).entries()) {
    checkFields(`messages[${n}].content[${i}].`, part, "type text");
    demand("type" in part && part.type === "text", `Invalid type for 'messages[${n}].content[${i}]'.`, "invalid_value");
  }
  const calls = message.tool_calls ?? [];
  for (const call of calls) checkName(`messages[${n}].tool_calls.function.name`, call.function.name);
  return { role, text: textOf(message.content), callIds: message.tool_call_id ? [message.tool_call_id] : calls.map((call) => call.id) };
}

function send(response: ServerResponse, body: Body, reply: Reply): void {
  const calls = reply.calls.map(({ id, tool, args }) => ({
    id,
    type: "function",
    function: { name: tool.name, arguments: JSON.stringify(args) },
  }));
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const prompt_tokens = tokensOf(body);
  const completion_tokens = tokensOf([reply.text, calls]);
  const usage = { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens };
  const head = { id: newId("chatcmpl"), created: 1, model: "scripted" };
  if (!body.stream) {
    const message = { role: "assistant", content: reply.text || null, ...(calls.length > 0 && { tool_calls: calls }) };
    sendJson(response, { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage });
    return;
  }

  const event = (body: object) => response.write(`data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...body })}\n\n`);
  const delta = (delta: object, finish_reason: string | null = null) => event({ choices: [{ index: 0, delta, finish_reason }] });
  response.writeHead(200, { "content-type": "text/event-stream" });
  delta({ role: "assistant", content: "" });
  for (const content of linesOf(reply.text)) delta({ content });
  if (reply.stalls) return;
  for (const [index, call] of calls.entries()) {
    delta({ tool_calls: [{ index, ...call, function: { name: call.function.name, arguments: "" } }] });
    delta({ tool_calls: [{ index, function: { arguments: call.function.arguments } }] });
  }
  delta({}, finish_reason);
  event({ choices: [], usage });
  response.end("data: [DONE]\n\n");
}

export class Chat implements Api {
  readonly path = "/v1/chat/completions";
  readonly refuse = refuse;
  readonly #account: Account;

  constructor(account: Account) {
    this.#account = account;
  }

  accept(json: unknown, headers: IncomingHttpHeaders): Exchange {
    const body = json as Body;
    const { key, window } = this.#account;
    checkKey(headers, key);
    checkFields("", body, bodyFields);
    checkToolPairs(body.messages);
    const tools = (body.tools ?? []).map((tool, n) => {
      demand(tool.type === "function", `Invalid value for 'tools[${n}].type': '${tool.type}'.`, "invalid_value");
      checkName(`tools[${n}].function.name`, tool.function.name);
      return { name: tool.function.name, schema: tool.function.parameters ?? {} };
    });
    const tokens = tokensOf(body);
    const cap = body.max_completion_tokens ?? body.max_tokens ?? 0;
    const limit = `This model's maximum context length is ${window} tokens. However,`;
    demand(tokens <= window, `${limit} your messages resulted in ${tokens} tokens.`, "context_length_exceeded");
    const parts = `${tokens} in the messages, ${cap} in the completion`;
    demand(tokens + cap <= window, `${limit} you requested ${tokens + cap} tokens (${parts}).`, "context_length_exceeded");
    return { request: { messages: body.messages.map(readMessage), tools, tokens }, send: (response, reply) => send(response, body, reply) };
  }
}
