// A model that calls the tools that the user's message lists, as `call NAME ARGUMENTS; NAME ARGUMENTS`, and then repeats the last result.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Request {
  model: string;
  messages: { role: string; content: string }[];
  tools?: { function: { name: string } }[];
}

function reply({ messages }: Request, n: number): object {
  const start = messages.findLastIndex((message) => message.role === "user");
  const said = messages[start]?.content ?? "";
  if (!said.startsWith("call ")) return { content: `re: ${said}` };
  const step = said.slice("call ".length).split("; ")[messages.slice(start).filter((message) => message.role === "tool").length];
  if (!step) return { content: messages.at(-1)?.content };
  const [name, given = "{}"] = step.split(" ");
  return { tool_calls: [{ id: `call_${n}`, type: "function", function: { name, arguments: given } }] };
}

export async function startModel(): Promise<{ url: string; requests: Request[] }> {
  const requests: Request[] = [];
  const server = createServer(async (incoming, response) => {
    if (incoming.method !== "POST") return void response.writeHead(404).end();
    const request = (await json(incoming)) as Request;
    const message = { role: "assistant", ...reply(request, requests.push(request)) };
    const choice = { index: 0, message, finish_reason: "tool_calls" in message ? "tool_calls" : "stop" };
    response.setHeader("content-type", "application/json").end(JSON.stringify({ id: "c", model: request.model, choices: [choice] }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, requests };
}
