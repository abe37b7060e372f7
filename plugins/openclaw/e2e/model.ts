// A model that follows a script, and refuses a history that a provider would.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

interface Message {
  role: string;
  content?: unknown;
  tool_calls?: { id: string }[];
  tool_call_id?: string;
}

export interface Request {
  messages: Message[];
  stream?: boolean;
  tools?: unknown[];
}

export interface Model {
  url: string;
  /** The requests that had tools, which are the agent's. */
  turns: Request[];
  /** Why requests were refused as malformed. */
  faults: string[];
  /** Steps for the next turns' requests, each used once. Without one the model answers in words. */
  script: ("tool" | "find" | "spawn" | "fail" | "overflow")[];
  keys: Set<string | undefined>;
}

export const summary = "The two have talked about this and that.";

function faultOf(messages: Message[]): string | undefined {
  const open = new Set<string | undefined>();
  for (const message of messages) {
    if (message.role === "tool" && !open.delete(message.tool_call_id)) return "a tool result answers no call";
    if (message.role !== "tool" && open.size > 0) break;
    for (const call of message.tool_calls ?? []) open.add(call.id);
  }
  return open.size > 0 ? "a tool call has no result" : undefined;
}

function refuse(response: ServerResponse, code: string, message: string): void {
  response
    .writeHead(400, { "content-type": "application/json" })
    .end(JSON.stringify({ error: { type: "invalid_request_error", code, message } }));
}

function answer(response: ServerResponse, request: Request, message: object): void {
  const reason = "tool_calls" in message ? "tool_calls" : "stop";
  const tokens = Math.ceil(JSON.stringify(request).length / 4);
  const usage = { prompt_tokens: tokens, completion_tokens: 5, total_tokens: tokens + 5 };
  const body = (choice: object, extra = {}): string =>
    JSON.stringify({ id: "c", model: "m", choices: [{ index: 0, ...choice }], ...extra });
  response.setHeader("content-type", request.stream ? "text/event-stream" : "application/json");
  if (!request.stream) return void response.end(body({ message, finish_reason: reason }, { usage }));
  const events = [body({ delta: message }), body({ delta: {}, finish_reason: reason }, { usage }), "[DONE]"];
  response.end(events.map((data) => `data: ${data}\n\n`).join(""));
}

function calling(n: number, name: string, args: object): object {
  const call = { index: 0, id: `call_${n}`, type: "function", function: { name, arguments: JSON.stringify(args) } };
  return { role: "assistant", tool_calls: [call] };
}

export async function startModel(): Promise<Model> {
  const model: Model = { url: "", turns: [], faults: [], script: [], keys: new Set() };
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== "POST") return void response.writeHead(404).end();
    const request = (await json(incoming)) as Request;
    model.keys.add(incoming.headers.authorization);
    const fault = faultOf(request.messages);
    if (fault) return refuse(response, "malformed", model.faults[model.faults.push(fault) - 1] ?? "");
    if (!request.tools) return answer(response, request, { role: "assistant", content: summary });
    const n = model.turns.push(request);
    switch (model.script.shift()) {
      case "fail":
        return refuse(response, "refused", "This request is refused.");
      case "overflow":
        return refuse(
          response,
          "context_length_exceeded",
          "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.",
        );
      case "tool":
        return answer(response, request, calling(n, "read", { path: "note.txt" }));
      case "find":
        return answer(response, request, calling(n, "turnpipe_context", { tool: "find", arguments: { word: "locker" } }));
      case "spawn":
        return answer(response, request, calling(n, "tool_call", { id: "sessions_spawn", args: { task: "Count the ferns." } }));
      default:
        return answer(response, request, { role: "assistant", content: `reply ${n}` });
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  model.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  return model;
}
