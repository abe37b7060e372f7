// A model on loopback that says what a test tells it to, in OpenAI's chat API and in Anthropic's.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

export interface Model {
  /** For a gateway's file. The models `chat` and `claude` are this one, and any other is the built-in one. */
  config: object;
  /** The next replies, as chat messages or Anthropic's blocks. A string is a refusal. */
  script: (object | string)[];
  /** The usage of the next chat replies, which otherwise have none. */
  usages: object[];
  stop(): void;
}

export async function startModel(): Promise<Model> {
  const script: Model["script"] = [];
  const usages: object[] = [];
  const server = createServer(async (request, response) => {
    await once(request.resume(), "end");
    const send = (status: number, body: object) =>
      response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
    if (request.method !== "POST" || !/\/(messages|completions)$/.test(request.url ?? "")) return send(404, {});
    const next = script.shift();
    if (typeof next === "string") return send(400, { error: { message: next } });
    if (request.url?.endsWith("/messages")) {
      const content = next ?? [{ type: "text", text: "Noted." }];
      const reason = JSON.stringify(content).includes("tool_use") ? "tool_use" : "end_turn";
      return send(200, { id: "m", type: "message", role: "assistant", content, stop_reason: reason, usage: {} });
    }
    const message = { role: "assistant", content: "Noted.", ...next };
    const choices = [{ index: 0, message, finish_reason: "tool_calls" in message ? "tool_calls" : "stop" }];
    return send(200, { id: "c", choices, usage: usages.shift() });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  const config = {
    backends: { chat: { url }, strict: { url, profile: "openai" }, claude: { url, api: "anthropic" } },
    models: {
      chat: { backend: "chat" },
      small: { backend: "chat", "context-window": 4000 },
      strict: { backend: "strict" },
      claude: { backend: "claude" },
    },
  };
  return { config, script, usages, stop: () => server.close().closeAllConnections() };
}
