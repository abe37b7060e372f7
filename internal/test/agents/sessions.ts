// Reads what the gateway stored, and puts transcripts and scripts in one form to compare them.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import type { Gateway } from "../testjs/gateway.ts";
import { textOf } from "./model/api.ts";
import { type Conversation, marksIn, marksOfReply, turnsOf } from "./script.ts";

interface Message {
  role: string;
  content: string | { type: string; text?: string; id?: string }[];
  toolCallId?: string;
  hiddenFromClient?: boolean;
}

interface Prompt {
  id: string;
  purpose: string;
  /** The hash of the request, as the gateway rebuilds it from its log. */
  hash: string;
}

export function hashOf(request: unknown): string {
  return createHash("sha256").update(JSON.stringify(request)).digest("hex");
}

export interface Session {
  key: string;
  parentKey?: string;
  messages: Message[];
  prompts: Prompt[];
  /** The engine of each compaction. */
  compactions: string[];
}

async function list<T>(gateway: Gateway, route: string): Promise<T[]> {
  const all: T[] = [];
  let cursor = "";
  do {
    const page = JSON.parse(await gateway.send("GET", `/api/v1/${route}${cursor && `?cursor=${encodeURIComponent(cursor)}`}`));
    all.push(...page.data);
    cursor = page.data.length > 0 ? page.next : "";
  } while (cursor);
  return all;
}

type Listed = Pick<Session, "key" | "parentKey">;

export async function readSession(gateway: Gateway, listed: Listed): Promise<Session> {
  const route = `sessions/${encodeURIComponent(listed.key)}`;
  const entries = await list<{ message: Message }>(gateway, `${route}/messages`);
  const events = await list<{ type: string; data: { engine: string } }>(gateway, `${route}/events`);
  const prompts = await list<Prompt>(gateway, `${route}/prompts`);
  for (const prompt of prompts) prompt.hash = hashOf(JSON.parse(await gateway.send("GET", `/api/v1/${route}/prompts/${prompt.id}`)));
  return {
    ...listed,
    messages: entries.map((entry) => entry.message),
    prompts,
    compactions: events.filter((event) => event.type === "compaction.recorded").map((event) => event.data.engine),
  };
}

export async function readSessions(gateway: Gateway): Promise<Session[]> {
  const sessions: Session[] = [];
  for (const listed of await list<Listed>(gateway, "sessions")) sessions.push(await readSession(gateway, listed));
  return sessions;
}

function callIds({ content }: Message): string[] {
  return typeof content === "string" ? [] : content.flatMap((block) => (block.type === "toolCall" && block.id ? [block.id] : []));
}

/** The marks of what the model said in a session. Those that a user message only quotes do not count. */
export function repliesIn(session: Session): string[] {
  const replies = session.messages.filter((message) => message.role === "assistant");
  return replies.flatMap((message) => [...marksIn(textOf(message.content)), ...callIds(message)]);
}

/** Finds the one session that has any of a conversation's replies, apart from those of its forks. */
export function sessionOf(conversation: Conversation, sessions: Session[]): Session {
  const replies = new Set(conversation.turns.flatMap((turn) => turn.steps).flatMap(marksOfReply));
  const holders = sessions.filter((session) => repliesIn(session).some((mark) => replies.has(mark)));
  const isFork = (session: Session) => holders.some((holder) => holder.key === session.parentKey);
  const [first, ...others] = holders.filter((session) => !isFork(session));
  assert.ok(first, `${conversation.name} is in no session`);
  assert.equal(others.length, 0, `${conversation.name} is in ${[first, ...others].map((session) => session.key).join(" and ")}`);
  return first;
}

const assistantLine = (text: string, ids: string[]) => `assistant: ${[text.trim(), ...ids].filter(Boolean).join(" ")}`;
const resultLine = (id: string | undefined, marks: string[]) => `result of ${id}: ${[...new Set(marks)].sort().join(" ")}`;

const summaryLine = "user: the client's summary";

/** A provider's summary is encrypted, and any other has the mark of the side call that wrote it. */
function isSummary({ role, content }: Message): boolean {
  const isEncrypted = Array.isArray(content) && content[0]?.type === "responses:compaction";
  return role === "user" && (isEncrypted || /^side-\d+$/.test(marksIn(textOf(content)).join()));
}

/** A reply is compared whole. Agents wrap prompts and results in words of their own, so those are compared by their marks. */
function lineOf(message: Message): string {
  const text = textOf(message.content);
  const marks = marksIn(text);
  if (isSummary(message)) return summaryLine;
  if (message.role === "assistant") return assistantLine(text, callIds(message));
  if (message.role === "toolResult") return resultLine(message.toolCallId, marks);
  // After it compacts, an agent may attach the files that it read last to the next prompt.
  const said = marks.filter((mark) => !mark.startsWith("file"));
  return `${message.role}: ${said.length > 0 ? said.join(" ") : text.slice(0, 200)}`;
}

/** A client may give the results of parallel calls in the order that they ended. */
function withResultsSorted(lines: string[]): string[] {
  const runs: string[][] = [];
  for (const [n, line] of lines.entries()) {
    const followsResult = line.startsWith("result") && lines[n - 1]?.startsWith("result");
    if (followsResult) runs.at(-1)?.push(line);
    else runs.push([line]);
  }
  return runs.flatMap((run) => run.sort());
}

/** The transcript must be the conversation, message for message, after the client's `preamble`. Only a stopped reply may be absent. */
export function assertTranscript(conversation: Conversation, session: Session, preamble?: RegExp): void {
  const actual = withResultsSorted(session.messages.map(lineOf));
  if (preamble) assert.match(actual.shift() ?? "", preamble);
  const expected: string[] = [];
  for (const turn of turnsOf(conversation)) {
    expected.push(`user: ${marksIn(turn.prompt).join(" ")}`);
    for (const step of turn.steps) {
      if (step.answersSummary) expected.push(summaryLine);
      const ids = step.calls.map((call) => call.id);
      const line = assistantLine(step.text, ids);
      // Of a stopped reply, a client may keep the reasoning alone.
      const stoppedForms = [line, assistantLine("", [])].filter((form) => form === actual[expected.length]);
      expected.push(...(step.stalls ? stoppedForms : [line]));
      expected.push(...step.calls.map((call) => resultLine(call.id, call.returns)));
      if (step.brings) expected.push(`user: ${step.brings.join(" ")}`);
    }
  }
  assert.deepEqual(actual, expected);
}
