// What the scripted model needs of an API, and the helpers that the three APIs share.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";

/** The names that `--upstream-api` takes. */
export type ApiName = "openai" | "anthropic" | "responses";

/** A request in the form that the script is matched against, whichever API it came by. */
export interface Request {
  messages: Message[];
  tools: Tool[];
  tokens: number;
  /** The request asks the provider itself to compact the history. */
  compacts?: boolean;
}

export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  text: string;
  /** The ids of the calls that it makes, or of the one that it answers. */
  callIds: string[];
}

export interface Tool {
  name: string;
  namespace?: string | undefined;
  /** A tool with no schema takes free text. */
  schema?: { properties?: object } | undefined;
}

export interface Reply {
  text: string;
  calls: { id: string; tool: Tool; args: object | string }[];
  /** The stream stalls after the text, until the client leaves. */
  stalls?: boolean | undefined;
}

export interface Exchange {
  request: Request;
  send(response: ServerResponse, reply: Reply): void;
}

export interface Api {
  path: string;
  /** Throws a `Refusal` for whatever the provider refuses. */
  accept(body: unknown, headers: IncomingHttpHeaders): Exchange;
  /** `body` is that of the request, if it could be read. */
  refuse(response: ServerResponse, refusal: Refusal, body: unknown): void;
}

/** What a provider knows before any request. */
export interface Account {
  key: string;
  window: number;
}

export class Refusal extends Error {
  readonly code: string | null;
  readonly status: number;

  constructor(message: string, code: string | null = null, status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

export function demand(condition: unknown, message: string, code?: string, status?: number): asserts condition {
  if (!condition) throw new Refusal(message, code, status);
}

/** The first field of an object that is not among the names, which spaces separate. */
export function strayField(value: object, names: string): string | undefined {
  const known = names.split(/\s+/);
  return Object.keys(value).find((name) => !known.includes(name));
}

export type Content = string | { text?: string }[] | null;

export function textOf(content: Content | undefined): string {
  return typeof content === "string" ? content : (content ?? []).flatMap((part) => part.text ?? []).join("\n");
}

export function tokensOf(value: unknown): number {
  return Math.ceil(JSON.stringify(value).length / 4);
}

/** The pieces that a text is streamed in. */
export function linesOf(text: string): string[] {
  return text.match(/.+\n*/g) ?? [];
}

export function newId(prefix: string): string {
  return `${prefix}_${crypto.randomUUID().replaceAll("-", "")}`;
}

export function sendJson(response: ServerResponse, body: object, status = 200): void {
  response.writeHead(status, { "content-type": "application/json" });
  response.end(JSON.stringify(body));
}

/** Begins a stream of named events, and returns the function that writes one. */
export function openEvents(response: ServerResponse): (type: string, fields?: object) => void {
  response.writeHead(200, { "content-type": "text/event-stream" });
  return (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
}
