// Anthropic's Messages. It signs its thinking, and takes back only what it signed.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { marksIn, prose } from "../script.ts";
import {
  type Account,
  type Api,
  demand,
  type Exchange,
  linesOf,
  type Message,
  newId,
  openEvents,
  type Refusal,
  type Reply,
  sendJson,
  textOf,
  tokensOf,
} from "./api.ts";
import { type Block, type Body, blocksOf, checkCount, checkRequest, type MessageParam } from "./messages-rules.ts";

interface Thought {
  text: string;
  /** The gateway's summaries in the prompt that it answered. */
  summaries: string;
  /** The calls that it led to. */
  callIds: string[];
}

/** What the gateway has put in the place of earlier messages: its summaries, and an engine's folds. */
function summariesIn(body: Body): string {
  const prompt = JSON.stringify([body.system, body.messages]);
  return [...marksIn(prompt).filter((mark) => mark.startsWith("digest")), ...(prompt.match(/<folded>.*?<\/folded>/g) ?? [])].join();
}

function readMessage({ role, content }: MessageParam): Message[] {
  const blocks = blocksOf(content);
  const results = blocks.flatMap(({ tool_use_id, content }): Message[] =>
    tool_use_id ? [{ role: "tool", text: textOf(content), callIds: [tool_use_id] }] : [],
  );
  const rest = { role, text: textOf(blocks), callIds: blocks.flatMap((block) => block.id ?? []) };
  return results.length < blocks.length ? [...results, rest] : results;
}

/** A block as a stream opens it, and the deltas that fill it. */
function piecesOf(block: Block): [Block, object[]] {
  if (block.type === "text") return [{ ...block, text: "" }, linesOf(block.text ?? "").map((text) => ({ type: "text_delta", text }))];
  if (block.type === "tool_use") {
    const json = JSON.stringify(block.input);
    return [
      { ...block, input: {} },
      ["", json.slice(0, 9), json.slice(9)].map((partial_json) => ({ type: "input_json_delta", partial_json })),
    ];
  }
  const deltas = linesOf(block.thinking ?? "").map((thinking) => ({ type: "thinking_delta", thinking }));
  return [{ ...block, thinking: "", signature: "" }, [...deltas, { type: "signature_delta", signature: block.signature }]];
}

export class Messages implements Api {
  readonly path = "/v1/messages";
  readonly #account: Account;
  /** By signature. */
  readonly #thoughts = new Map<string | undefined, Thought>();

  constructor(account: Account) {
    this.#account = account;
  }

  refuse(response: ServerResponse, { message, code, status }: Refusal): void {
    sendJson(response, { type: "error", error: { type: code ?? "invalid_request_error", message }, request_id: newId("req") }, status);
  }

  /** Answers `count_tokens`. */
  count(body: unknown, headers: IncomingHttpHeaders): object {
    this.#checkHeaders(headers);
    checkCount(body as Body, String(headers["anthropic-beta"]));
    return { input_tokens: tokensOf(body) };
  }

  accept(json: unknown, headers: IncomingHttpHeaders): Exchange {
    const body = json as Body;
    this.#checkHeaders(headers);
    checkRequest(body, String(headers["anthropic-beta"]));
    this.#checkThinking(body);
    const tokens = tokensOf(body);
    demand(tokens <= this.#account.window, `prompt is too long: ${tokens} tokens > ${this.#account.window} maximum`);
    const messages = [{ role: "system" as const, content: body.system ?? [] }, ...body.messages].flatMap(readMessage);
    const tools = (body.tools ?? []).map((tool) => ({ name: tool.name, schema: tool.input_schema }));
    return { request: { messages, tools, tokens }, send: (response, reply) => this.#send(response, body, reply) };
  }

  #checkHeaders(headers: IncomingHttpHeaders): void {
    demand(headers["x-api-key"], "x-api-key header is required", "authentication_error", 401);
    demand(headers["x-api-key"] === this.#account.key, "invalid x-api-key", "authentication_error", 401);
    demand(headers["anthropic-version"] === "2023-06-01", "anthropic-version: header is required");
  }

  /**
   * The provider can also refuse thinking once anything before it has changed. Claude Code keeps such thinking across its own
   * compactions, so only the gateway's summaries and folds count as that change here.
   */
  #checkThinking(body: Body): void {
    const summaries = summariesIn(body);
    for (const [n, message] of body.messages.entries()) {
      for (const block of blocksOf(message.content).filter((block) => block.type === "thinking")) {
        const thought = this.#thoughts.get(block.signature);
        const invalid = `messages.${n}: Invalid \`signature\` in \`thinking\` block`;
        demand(thought && thought.text === block.thinking, invalid);
        demand(!summaries || summaries === thought.summaries, `${invalid}. The block is bound to a different conversation.`);
      }
    }
    const latest = blocksOf(body.messages.findLast((message) => message.role === "assistant")?.content);
    const isInToolLoop = blocksOf(body.messages.findLast((message) => message.role === "user")?.content).every(
      (block) => block.tool_use_id,
    );
    if (!body.thinking || !isInToolLoop) return;
    for (const [signature, thought] of this.#thoughts) {
      const isDue = thought.summaries === summaries && latest.some((block) => thought.callIds.includes(block.id ?? ""));
      demand(!isDue || latest[0]?.signature === signature, "`thinking` blocks in the latest assistant message cannot be modified.");
    }
  }

  #contentOf(body: Body, reply: Reply): Block[] {
    const content: Block[] = [];
    if (body.thinking && body.thinking.type !== "disabled") {
      const thinking = body.thinking.display === "omitted" ? "" : prose(2);
      const signature = btoa(newId("signature"));
      this.#thoughts.set(signature, { text: thinking, summaries: summariesIn(body), callIds: reply.calls.map((call) => call.id) });
      content.push({ type: "thinking", thinking, signature });
    }
    if (reply.text) content.push({ type: "text", text: reply.text });
    return [...content, ...reply.calls.map(({ id, tool, args }) => ({ type: "tool_use", id, name: tool.name, input: args }))];
  }

  #send(response: ServerResponse, body: Body, reply: Reply): void {
    const content = this.#contentOf(body, reply);
    // As on a warm cache, `input_tokens` is only a small part of the prompt.
    const input = { input_tokens: 5, cache_creation_input_tokens: 0, cache_read_input_tokens: tokensOf(body) - 5 };
    const output_tokens = tokensOf(content);
    const head = { id: newId("msg"), type: "message", role: "assistant", model: body.model };
    const stop = { stop_reason: reply.calls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
    if (!body.stream) {
      sendJson(response, { ...head, content, ...stop, usage: { ...input, output_tokens } });
      return;
    }

    const event = openEvents(response);
    event("message_start", {
      message: { ...head, content: [], stop_reason: null, stop_sequence: null, usage: { ...input, output_tokens: 1 } },
    });
    event("ping");
    for (const [index, block] of content.entries()) {
      const [content_block, deltas] = piecesOf(block);
      event("content_block_start", { index, content_block });
      for (const delta of deltas) event("content_block_delta", { index, delta });
      if (reply.stalls && block.type === "text") return;
      event("content_block_stop", { index });
    }
    event("message_delta", { delta: stop, usage: { output_tokens } });
    event("message_stop");
    response.end();
  }
}
