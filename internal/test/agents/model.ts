// A model that plays scripted conversations. Like a provider, it refuses a prompt that is too long or has a broken tool pair.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "../testjs/gateway.ts";
import { type Conversation, marksIn, marksOf, newMark, prose, type Step, type Turn } from "./script.ts";

export interface Message {
  role: string;
  content?: string | { text?: string }[] | null;
  tool_calls?: { id: string }[];
  tool_call_id?: string;
}

export interface Request {
  messages: Message[];
  stream?: boolean;
  tools?: { function: { name: string } }[];
}

export interface Call {
  name: string;
  args: object;
}

export interface SideCall {
  kind: "title" | "summary" | "memory" | "safety";
  /** Puts the text in the form that the agent expects. */
  wrap?(text: string): string;
  /** The answer, if the agent expects a tool call. */
  call?: Call;
}

export interface Dialect {
  /** Says what a request is for, if it is not a step of a conversation. */
  sideCall(request: Request): SideCall | undefined;
}

export interface Received {
  request: Request;
  kind: SideCall["kind"] | "step" | "gateway summary";
  /** The mark in the answer to a side call. */
  mark?: string;
}

export function textOf(message: Pick<Message, "content"> | undefined): string {
  const content = message?.content ?? "";
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}

function tokensOf(value: unknown): number {
  return Math.ceil(JSON.stringify(value).length / 4);
}

class Refusal extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

function checkToolPairs(messages: Message[]): void {
  const open = new Set<string | undefined>();
  for (const message of messages) {
    if (message.role !== "tool" && open.size > 0) break;
    if (message.role === "tool" && !open.delete(message.tool_call_id)) {
      throw new Refusal("malformed", `The result of ${message.tool_call_id} follows no such call.`);
    }
    for (const call of message.tool_calls ?? []) open.add(call.id);
  }
  if (open.size > 0) throw new Refusal("malformed", `No result follows ${[...open].join(", ")}.`);
}

function summary(mark: string): string {
  return `## Goal\nKeep the plant's records straight (${mark}).\n\n## Done so far\n${prose(4)}\n\n## Still open\n${prose(2)}`;
}

function sideStep(side: SideCall, mark: string): Step {
  if (side.call) return { text: "", calls: [{ ...side.call, id: mark, returns: [] }] };
  const text = side.kind === "summary" ? summary(mark) : `Plant records, ${side.kind} ${mark}`;
  return { text: side.wrap?.(text) ?? text, calls: [] };
}

function send(response: ServerResponse, request: Request, step: Step): void {
  const calls = step.calls.map(({ id, name, args }) => ({ id, type: "function", function: { name, arguments: JSON.stringify(args) } }));
  const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
  const prompt_tokens = tokensOf(request);
  const completion_tokens = tokensOf([step.text, calls]);
  const usage = { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens };
  const head = { id: `chatcmpl-${crypto.randomUUID()}`, created: 1, model: "scripted" };
  if (!request.stream) {
    const message = { role: "assistant", content: step.text || null, ...(calls.length > 0 && { tool_calls: calls }) };
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage }));
    return;
  }

  const event = (body: object) => response.write(`data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...body })}\n\n`);
  const delta = (delta: object, finish_reason: string | null = null) => event({ choices: [{ index: 0, delta, finish_reason }] });
  response.writeHead(200, { "content-type": "text/event-stream" });
  delta({ role: "assistant", content: "" });
  for (const content of step.text.match(/.+\n*/g) ?? []) delta({ content });
  if (step.stalls) return;
  for (const [index, call] of calls.entries()) {
    delta({ tool_calls: [{ index, ...call, function: { name: call.function.name, arguments: "" } }] });
    delta({ tool_calls: [{ index, function: { arguments: call.function.arguments } }] });
  }
  delta({}, finish_reason);
  event({ choices: [], usage });
  response.end("data: [DONE]\n\n");
}

export class Model {
  readonly received: Received[] = [];
  /** Why requests were refused. */
  readonly refusals: string[] = [];
  /** What was wrong with the history of requests that were answered all the same. */
  readonly wrongHistories: string[] = [];
  /** Replies that have not ended. */
  open = 0;
  readonly #window: number;
  readonly #conversations: Conversation[];

  constructor(window: number, conversations: Conversation[]) {
    this.#window = window;
    this.#conversations = conversations;
  }

  /** Returns the base URL. */
  async listen(dialect: Dialect): Promise<string> {
    const server = createServer(async (incoming, response) => {
      if (incoming.method !== "POST") return void response.writeHead(404).end();
      this.open++;
      response.on("close", () => this.open--);
      try {
        const request = (await json(incoming)) as Request;
        send(response, request, await this.#answer(request, dialect));
      } catch (error) {
        const { message, code = "unscripted" } = error as Refusal;
        this.refusals.push(message);
        response.writeHead(400, { "content-type": "application/json" });
        response.end(JSON.stringify({ error: { type: "invalid_request_error", code, message } }));
      }
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  }

  async #answer(request: Request, dialect: Dialect): Promise<Step> {
    const fromGateway = textOf(request.messages[0]).startsWith("You summarise a conversation");
    const side = fromGateway ? undefined : dialect.sideCall(request);
    const received: Received = { request, kind: fromGateway ? "gateway summary" : (side?.kind ?? "step") };
    this.received.push(received);

    checkToolPairs(request.messages);
    const tokens = tokensOf(request);
    if (tokens > this.#window) {
      const sizes = `The maximum context length is ${this.#window} tokens, and your messages resulted in ${tokens} tokens`;
      throw new Refusal("context_length_exceeded", `${sizes} (a ${received.kind} call).`);
    }
    if (fromGateway) return { text: summary(newMark("digest")), calls: [] };
    if (!side) return this.#nextStep(request);
    received.mark = newMark("side");
    return sideStep(side, received.mark);
  }

  async #nextStep(request: Request): Promise<Step> {
    const turn = this.#turnOf(request);
    const step = turn?.steps[turn.asked];
    if (!turn || !step) throw new Refusal("unscripted", `No step is left for: ${textOf(request.messages.at(-1)).slice(-200)}`);
    this.#checkHistory(request, turn);
    turn.asked++;
    await until("the other sub-agent's request", () => (step.meets ?? []).every((other) => other.asked > 0));
    return step;
  }

  /** Finds the turn by the latest prompt or tool result. */
  #turnOf(request: Request): Turn | undefined {
    const turns = this.#conversations.flatMap((conversation) => conversation.turns);
    for (const message of request.messages.toReversed()) {
      const turn = turns.findLast(({ prompt, steps }) =>
        message.role === "user"
          ? textOf(message).includes(prompt)
          : steps.some((step) => step.calls.some((call) => call.id === message.tool_call_id)),
      );
      if (turn) return turn;
    }
    return undefined;
  }

  /** A step's prompt holds nothing of another conversation, and lacks a reply of its own only if it has a summary. */
  #checkHistory(request: Request, { conversation, prompt }: Turn): void {
    const held = new Set(marksIn(JSON.stringify(request.messages)));
    const summaries = new Set(this.received.flatMap(({ kind, mark }) => (kind === "summary" ? [mark] : [])));
    const isSummary = (mark: string) => summaries.has(mark) || mark.startsWith("digest");
    const own = new Set(marksOf(conversation));
    const foreign = [...held].filter((mark) => !own.has(mark) && !isSummary(mark));
    if (foreign.length > 0) this.wrongHistories.push(`"${prompt}" came with ${foreign.join(", ")}`);

    const given = conversation.turns.flatMap((turn) => turn.steps.slice(0, turn.asked)).filter((step) => !step.stalls);
    const missing = given
      .flatMap((step) => [...marksIn(step.text), ...step.calls.map((call) => call.id)])
      .filter((mark) => !held.has(mark));
    if (missing.length > 0 && ![...held].some(isSummary)) this.wrongHistories.push(`"${prompt}" came without ${missing.join(", ")}`);
  }
}
