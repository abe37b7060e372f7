// OpenAI's Responses. It stores items unless it is told not to, and decrypts only what it encrypted.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { prose } from "../script.ts";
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
  type Tool,
  textOf,
  tokensOf,
} from "./api.ts";
import { checkKey, refuse } from "./openai.ts";
import { type Body, checkRequest, checkToolPairs, type Item, itemsOf, type ToolParam } from "./responses-rules.ts";

type Emit = (type: string, fields: object) => void;

function readTools(tools: ToolParam[] = [], namespace?: string): Tool[] {
  return tools.flatMap(({ type, name = "", parameters = {}, tools }) =>
    type === "namespace" ? readTools(tools, name) : [{ name, namespace, schema: type === "custom" ? undefined : parameters }],
  );
}

function callItem({ id, tool, args }: Reply["calls"][number]): Item {
  const call = { status: "completed", call_id: id, name: tool.name, namespace: tool.namespace };
  return typeof args === "string"
    ? { type: "custom_tool_call", id: newId("ctc"), ...call, input: args }
    : { type: "function_call", id: newId("fc"), ...call, arguments: JSON.stringify(args) };
}

/** Streams an item up to its end, or if it `stalls` up to the end of its text. */
function streamItem(emit: Emit, item: Item, stalls: boolean): void {
  const add = (blank: object) => emit("output_item.added", { item: { ...item, ...blank } });
  const at = { item_id: item.id };
  if (item.type === "message") {
    const text = textOf(item.content);
    const part = { type: "output_text", annotations: [], text };
    const inPart = { ...at, content_index: 0 };
    add({ status: "in_progress", content: [] });
    emit("content_part.added", { ...inPart, part: { ...part, text: "" } });
    for (const delta of linesOf(text)) emit("output_text.delta", { ...inPart, delta });
    if (stalls) return;
    emit("output_text.done", { ...inPart, text });
    emit("content_part.done", { ...inPart, part });
  } else if (item.type === "reasoning") {
    const text = textOf(item.summary);
    const inPart = { ...at, summary_index: 0 };
    add({ summary: [], encrypted_content: undefined });
    emit("reasoning_summary_part.added", { ...inPart, part: { type: "summary_text", text: "" } });
    emit("reasoning_summary_text.delta", { ...inPart, delta: text });
    emit("reasoning_summary_text.done", { ...inPart, text });
    emit("reasoning_summary_part.done", { ...inPart, part: { type: "summary_text", text } });
  } else if (item.call_id) {
    const field = item.type === "function_call" ? "arguments" : "input";
    add({ status: "in_progress", [field]: "" });
    emit(`${item.type}_${field}.delta`, { ...at, delta: item[field] });
    emit(`${item.type}_${field}.done`, { ...at, [field]: item[field] });
  } else {
    add({});
  }
  emit("output_item.done", { item });
}

export class Responses implements Api {
  readonly path = "/v1/responses";
  readonly #account: Account;
  /** What each encrypted content stands for, and the item that it was issued with. */
  readonly #secrets = new Map<string, { id: string; text: string }>();
  /** The stored items, each with the id of the reasoning that led to it. */
  readonly #items = new Map<string | undefined, { item: Item; reasoningId: string | undefined }>();
  /** The history up to the end of each stored response. */
  readonly #histories = new Map<string, Item[]>();

  constructor(account: Account) {
    this.#account = account;
  }

  accept(json: unknown, headers: IncomingHttpHeaders): Exchange {
    const body = json as Body;
    checkKey(headers, this.#account.key);
    checkRequest(body);
    const items = this.#historyOf(body);
    checkToolPairs(items);
    const tokens = tokensOf({ ...body, input: items });
    const tooLong = "Your input exceeds the context window of this model. Please adjust your input and try again.";
    demand(tokens <= this.#account.window, tooLong, "context_length_exceeded");

    const instructions: Item[] = body.instructions ? [{ type: "message", role: "system", content: body.instructions }] : [];
    const messages = [...instructions, ...items].flatMap((item) => this.#readItem(item));
    const tools = [body, ...items].flatMap((holder) => readTools(holder.tools));
    const compacts = items.at(-1)?.type === "compaction_trigger";
    const send = (response: ServerResponse, reply: Reply) => {
      const output = compacts ? [this.#encrypted("compaction", "cmp", reply.text)] : this.#outputOf(body, reply);
      this.#send(response, body, { items, tokens, output, stalls: reply.stalls ?? false });
    };
    return { request: { messages, tools, tokens, compacts }, send };
  }

  /** The provider finds an overflow only once it has begun a stream. */
  refuse(response: ServerResponse, refusal: Refusal, body: unknown): void {
    const { code, message } = refusal;
    if (code !== "context_length_exceeded" || !(body as Body).stream) {
      refuse(response, refusal);
      return;
    }
    const event = openEvents(response);
    const head = { id: newId("resp"), object: "response", created_at: 1, output: [] };
    event("response.created", { sequence_number: 0, response: { ...head, status: "in_progress" } });
    event("error", { sequence_number: 1, error: { type: "invalid_request_error", code, message, param: "input" } });
    event("response.failed", { sequence_number: 2, response: { ...head, status: "failed", error: { code, message } } });
    response.end();
  }

  #historyOf(body: Body): Item[] {
    const previous = body.previous_response_id;
    const earlier = previous ? this.#histories.get(previous) : [];
    demand(earlier, `Previous response with id '${previous}' not found.`, "previous_response_not_found");
    const items = [...earlier, ...itemsOf(body).map((item) => this.#resolve(item, body.store !== false))];
    for (const { id, type } of items) {
      const needed = this.#items.get(id)?.reasoningId;
      const isWhole = !needed || items.some((item) => item.id === needed);
      demand(isWhole, `Item '${id}' of type '${type}' was provided without its required 'reasoning' item: '${needed}'.`);
    }
    return items;
  }

  #resolve(item: Item, stores: boolean): Item {
    if (item.encrypted_content) {
      const secret = this.#secrets.get(item.encrypted_content);
      const isGenuine = secret && secret.id === (item.id ?? secret.id);
      demand(isGenuine, `The encrypted content for item ${item.id} could not be verified.`, "invalid_encrypted_content");
      return item;
    }
    if (item.type !== "item_reference" && item.type !== "reasoning") return item;
    const stored = stores ? this.#items.get(item.id) : undefined;
    const hint = stores ? "" : " Items are not persisted when `store` is set to false.";
    demand(stored, `Item with id '${item.id}' not found.${hint}`, undefined, 404);
    return stored.item;
  }

  #readItem({ type, role, content, output, call_id, encrypted_content }: Item): Message[] {
    if (call_id) return [{ role: output === undefined ? "assistant" : "tool", text: textOf(output), callIds: [call_id] }];
    if (type === "compaction") return [{ role: "user", text: this.#secrets.get(encrypted_content ?? "")?.text ?? "", callIds: [] }];
    if (type !== "message" && type !== "agent_message") return [];
    // One agent's message to another is the argument of a call, which this model does not encrypt.
    const text = textOf(Array.isArray(content) ? content.map((part) => ({ text: part.text ?? part.encrypted_content ?? "" })) : content);
    if (role === "system" || role === "developer") return [{ role: "system", text, callIds: [] }];
    return [{ role: role === "assistant" ? role : "user", text, callIds: [] }];
  }

  #encrypted(type: string, idPrefix: string, text: string): Item {
    const id = newId(idPrefix);
    const encrypted_content = btoa(newId("secret"));
    this.#secrets.set(encrypted_content, { id, text });
    return { type, id, encrypted_content };
  }

  #outputOf(body: Body, { text, calls }: Reply): Item[] {
    const reasoning = { ...this.#encrypted("reasoning", "rs", ""), summary: [{ type: "summary_text", text: prose(1) }] };
    if (!body.include?.includes("reasoning.encrypted_content")) delete reasoning.encrypted_content;
    const phase = calls.length > 0 ? "commentary" : "final_answer";
    const content = [{ type: "output_text", annotations: [], text }];
    const message = { type: "message", id: newId("msg"), status: "completed", role: "assistant", phase, content };
    return [reasoning, ...(text ? [message] : []), ...calls.map(callItem)];
  }

  #send(response: ServerResponse, body: Body, answer: { items: Item[]; tokens: number; output: Item[]; stalls: boolean }): void {
    const { items, tokens, output, stalls } = answer;
    const head = { id: newId("resp"), object: "response", created_at: 1, model: body.model, error: null, incomplete_details: null };
    if (body.store !== false) {
      for (const item of output) this.#items.set(item.id, { item, reasoningId: output[0]?.id });
      this.#histories.set(head.id, [...items, ...output]);
    }
    const output_tokens = tokensOf(output);
    const details = { input_tokens_details: { cached_tokens: 0 }, output_tokens_details: { reasoning_tokens: 0 } };
    const usage = { input_tokens: tokens, output_tokens, total_tokens: tokens + output_tokens, ...details };
    const completed = { ...head, status: "completed", output, usage };
    if (!body.stream) {
      sendJson(response, completed);
      return;
    }

    const event = openEvents(response);
    let sequence = 0;
    const emit: Emit = (type, fields) => event(`response.${type}`, { sequence_number: sequence++, ...fields });
    for (const type of ["created", "in_progress"]) emit(type, { response: { ...head, status: "in_progress", output: [], usage: null } });
    for (const [output_index, item] of output.entries())
      streamItem((type, fields) => emit(type, { output_index, ...fields }), item, stalls);
    if (stalls) return;
    emit("completed", { response: completed });
    response.end();
  }
}
