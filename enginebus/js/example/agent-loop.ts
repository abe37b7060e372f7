// An agent that calls its own model, and has Turnpipe keep the conversation. Each line of input is a turn.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

const {
  SESSION_URL = "http://127.0.0.1:8787/api/v1/sessions/demo",
  MODEL_URL = "http://127.0.0.1:8787/v1",
  MODEL = "offline",
} = process.env;

async function post<T>(url: string, body: object): Promise<T> {
  const response = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as T;
}

type Context = { messages: object[]; systemPromptAddition?: string };
type Completion = { choices: [{ message: { content: string } }] };

for await (const prompt of createInterface({ input: process.stdin })) {
  const context = await post<Context>(`${SESSION_URL}/assemble?format=openai`, { prompt, tokenBudget: 8000 });
  const system = { role: "system", content: `Be brief. ${context.systemPromptAddition ?? ""}` };
  const user = { role: "user", content: prompt };
  const { choices } = await post<Completion>(`${MODEL_URL}/chat/completions`, {
    model: MODEL,
    messages: [system, ...context.messages, user],
  });
  await post(`${SESSION_URL}/turns`, { advancementKey: randomUUID(), messages: [user, choices[0].message] });
  console.log(choices[0].message.content);
}
