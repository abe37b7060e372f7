// A model that plays scripted conversations, over any one of the three APIs.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { until } from "../../testjs/gateway.ts";
import {
  type Call,
  type Conversation,
  marksIn,
  marksOf,
  marksOfReply,
  newMark,
  prose,
  type Step,
  stepsGiven,
  type Turn,
} from "../script.ts";
import { type Account, type Api, type ApiName, demand, Refusal, type Reply, type Request, sendJson, type Tool } from "./api.ts";
import { Chat } from "./chat.ts";
import { Messages } from "./messages.ts";
import { Responses } from "./responses.ts";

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
  url: string;
  headers: IncomingMessage["headers"];
  body: unknown;
  /** Absent if the API refused the request, or only counted its tokens. */
  request?: Request;
  kind: SideCall["kind"] | "step" | "gateway summary" | "count" | "refused";
  /** The mark in the answer to a side call. */
  mark?: string;
}

const apis: Record<ApiName, new (account: Account) => Api> = { openai: Chat, anthropic: Messages, responses: Responses };

function summary(mark: string): string {
  return `## Goal\nKeep the plant's records straight (${mark}).\n\n## Done so far\n${prose(4)}\n\n## Still open\n${prose(2)}`;
}

function sideStep(side: SideCall, mark: string): Step {
  if (side.call) return { text: "", calls: [{ ...side.call, id: mark, returns: [] }] };
  const text = side.kind === "summary" ? summary(mark) : `Plant records, ${side.kind} ${mark}`;
  return { text: side.wrap?.(text) ?? text, calls: [] };
}

/** Calls a tool as the request offers it. Across APIs its name may have gained a namespace, and free text a field to go in. */
function callAsOffered({ id, name, args }: Call & { id: string }, tools: Tool[]): Reply["calls"][number] {
  const tool = tools.find((tool) => tool.name === name) ?? tools.find((tool) => new RegExp(`[_-]${name}$`).test(tool.name));
  demand(tool, `The script calls ${name}, and the request offers only: ${tools.map((tool) => tool.name).join(", ")}`);
  if (typeof args !== "string" || !tool.schema) return { id, tool, args };
  const [field, ...others] = Object.keys(tool.schema.properties ?? {});
  demand(field && others.length === 0, `${tool.name} has no one field for its text`);
  return { id, tool, args: { [field]: args } };
}

export class Model {
  readonly received: Received[] = [];
  /** Why requests were refused. */
  readonly refusals: string[] = [];
  /** What was wrong with the history of requests that were answered all the same. */
  readonly wrongHistories: string[] = [];
  /** Replies that have not ended. */
  open = 0;
  readonly #api: Api;
  readonly #conversations: Conversation[];

  constructor(api: ApiName, account: Account, conversations: Conversation[]) {
    this.#api = new apis[api](account);
    this.#conversations = conversations;
  }

  /** Returns the server's origin. */
  async listen(dialect: () => Dialect): Promise<string> {
    const server = createServer(async (incoming, response) => {
      if (incoming.method !== "POST") return void response.writeHead(incoming.headers.upgrade ? 426 : 404).end();
      this.open++;
      response.on("close", () => this.open--);
      const received: Received = { url: incoming.url ?? "", headers: incoming.headers, body: null, kind: "refused" };
      this.received.push(received);
      try {
        received.body = await json(incoming);
        await this.#serve(received, response, dialect());
      } catch (error) {
        const refusal = error instanceof Refusal ? error : new Refusal(String(error));
        this.refusals.push(refusal.message);
        this.#api.refuse(response, refusal, received.body);
      }
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  async #serve(received: Received, response: ServerResponse, dialect: Dialect): Promise<void> {
    const { url, headers } = received;
    const [path] = url.split("?");
    if (this.#api instanceof Messages && path === `${this.#api.path}/count_tokens`) {
      sendJson(response, this.#api.count(received.body, headers));
      received.kind = "count";
      return;
    }
    demand(path === this.#api.path, `Invalid URL (POST ${path})`, undefined, 404);
    const { request, send } = this.#api.accept(received.body, headers);
    received.request = request;
    const { text, calls, stalls } = await this.#answer(received, request, dialect);
    send(response, { text, stalls, calls: calls.map((call) => callAsOffered(call, request.tools)) });
  }

  async #answer(received: Received, request: Request, dialect: Dialect): Promise<Step> {
    if (request.messages[0]?.text.startsWith("You summarise a conversation")) {
      received.kind = "gateway summary";
      return { text: summary(newMark("digest")), calls: [] };
    }
    const side = dialect.sideCall(request);
    received.kind = side?.kind ?? "step";
    if (!side) return this.#nextStep(request);
    received.mark = newMark("side");
    return sideStep(side, received.mark);
  }

  async #nextStep(request: Request): Promise<Step> {
    const turn = this.#turnOf(request);
    const step = turn?.steps[turn.asked];
    demand(turn && step, `No step is left for: ${request.messages.at(-1)?.text.slice(-200)}`);
    this.#checkHistory(request, turn);
    step.answersSummary = turn.asked > 0 && request.messages.every((message) => message.role !== "assistant");
    turn.asked++;
    await step.sees?.(request);
    await until(`the moment to answer "${turn.prompt}"`, step.waitsFor ?? (() => true));
    return step;
  }

  /** Finds the turn by the latest prompt or tool result. */
  #turnOf(request: Request): Turn | undefined {
    const turns = this.#conversations.flatMap((conversation) => conversation.turns);
    for (const { role, text, callIds } of request.messages.toReversed()) {
      const turn = turns.findLast(({ prompt, steps }) =>
        role === "user" ? text.includes(prompt) : steps.some((step) => step.calls.some((call) => callIds.includes(call.id))),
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

    const missing = stepsGiven(conversation)
      .flatMap(marksOfReply)
      .filter((mark) => !held.has(mark));
    if (missing.length > 0 && ![...held].some(isSummary)) this.wrongHistories.push(`"${prompt}" came without ${missing.join(", ")}`);
  }
}
