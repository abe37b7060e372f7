// A chat on OpenAI's Agents SDK at its defaults. It reads a prompt a line, and streams every other turn.
// The first two turns send the whole history, and later ones only name the response that they follow.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Agent, run, tool } from "@openai/agents";
import { z } from "zod";

const read = tool({
  name: "read",
  description: "Reads a file.",
  parameters: z.object({ path: z.string() }),
  execute: ({ path }: { path: string }) => readFileSync(path, "utf8"),
});
const agent = new Agent({ name: "Clerk", instructions: "Keep the plant's records.", tools: [read] });

let turns = 0;
let last: { history: object[]; lastResponseId?: string } = { history: [] };
for await (const line of createInterface(process.stdin)) {
  const message = { role: "user", content: JSON.parse(line).prompt };
  const stream = turns % 2 === 1;
  const result = await (turns < 2
    ? run(agent, [...last.history, message], { stream })
    : run(agent, [message], { stream, previousResponseId: last.lastResponseId }));
  await result.completed;
  console.log(JSON.stringify({ shown: result.finalOutput }));
  last = result;
  turns++;
}
