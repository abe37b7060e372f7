// A chat on Vercel's AI SDK at its defaults. It reads a prompt a line, and streams every other turn.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { openai } from "@ai-sdk/openai";
import { generateText, isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const read = tool({
  description: "Reads a file.",
  inputSchema: z.object({ path: z.string(), encoding: z.string().default("utf8") }),
  execute: ({ path }: { path: string }) => readFileSync(path, "utf8"),
});
const messages: object[] = [];
const settings = {
  model: openai("gpt-5"),
  instructions: "Keep the plant's records.",
  tools: { read },
  stopWhen: isStepCount(10),
  messages,
};

let streams = false;
for await (const line of createInterface(process.stdin)) {
  messages.push({ role: "user", content: JSON.parse(line).prompt });
  const result = streams ? streamText(settings) : await generateText(settings);
  const shown = await result.text;
  messages.push(...(await result.responseMessages));
  console.log(JSON.stringify({ shown }));
  streams = !streams;
}
