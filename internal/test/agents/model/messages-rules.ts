// The form of a request to Anthropic's Messages, and what the provider refuses in it.
import { demand, strayField } from "./api.ts";

interface Cacheable {
  cache_control?: { type: string; ttl?: string } | null;
}

export interface Block extends Cacheable {
  type: string;
  text?: string;
  thinking?: string;
  signature?: string;
  id?: string;
  name?: string;
  input?: unknown;
  tool_use_id?: string;
  content?: string | Block[];
}

export interface MessageParam {
  role: "user" | "assistant" | "system";
  content: string | Block[];
  output_config?: object;
}

export interface Body extends Cacheable {
  model: string;
  messages: MessageParam[];
  system?: string | Block[];
  tools?: (Cacheable & { name: string; input_schema?: { type?: string; properties?: object } })[];
  max_tokens?: number;
  thinking?: { type: string; budget_tokens?: number; display?: string; block_binding?: object };
  context_management?: object;
  stream?: boolean;
}

const maxOutputTokens = 128_000;
const promptFields = "model messages system tools tool_choice thinking output_config cache_control context_management";
const replyFields = "max_tokens stream metadata stop_sequences temperature top_k top_p service_tier container inference_geo";
const toolFields =
  "type name description input_schema cache_control defer_loading strict eager_input_streaming input_examples allowed_callers";
const blockRules: Record<string, { fields: string; places: string[] }> = {
  text: { fields: "text citations cache_control", places: ["user", "assistant", "system", "tool_result"] },
  thinking: { fields: "thinking signature", places: ["assistant"] },
  tool_use: { fields: "id name input caller cache_control", places: ["assistant"] },
  tool_result: { fields: "tool_use_id content is_error cache_control", places: ["user"] },
};

export function blocksOf(content: string | Block[] | undefined): Block[] {
  if (typeof content !== "string") return content ?? [];
  return content === "" ? [] : [{ type: "text", text: content }];
}

/** `path` is empty, or ends with a dot. */
function checkFields(path: string, value: object, names: string): void {
  const stray = strayField(value, names);
  demand(!stray, `${path}${stray}: Extra inputs are not permitted`);
}

function checkBlocks(path: string, place: string, content: string | Block[] | undefined): void {
  for (const [n, block] of blocksOf(content).entries()) {
    const rules = blockRules[block.type];
    demand(rules?.places.includes(place), `${path}.${n}: Input tag '${block.type}' does not match any of the expected tags`);
    checkFields(`${path}.${n}.${block.type}.`, block, `type ${rules?.fields}`);
    if (block.type === "text") demand(block.text?.trim(), `${path}.${n}: text content blocks must contain non-whitespace text`);
    if (block.type === "tool_use") {
      demand(/^[\w-]+$/.test(block.id ?? ""), `${path}.${n}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'`);
      demand(block.input?.constructor === Object, `${path}.${n}.tool_use.input: Input should be a valid dictionary`);
    }
    if (Array.isArray(block.content)) checkBlocks(`${path}.${n}.content`, "tool_result", block.content);
  }
}

function checkMessages(messages: MessageParam[]): void {
  demand(messages.length > 0, "messages: at least one message is required");
  demand(messages.at(-1)?.role !== "assistant", "This model does not support assistant message prefill.");
  for (const [n, message] of messages.entries()) {
    const path = `messages.${n}`;
    const isEmpty = blocksOf(message.content).length === 0;
    checkFields(`${path}.`, message, message.role === "system" ? "role content output_config" : "role content");
    demand(["user", "assistant", "system"].includes(message.role), `${path}: Unexpected role "${message.role}"`);
    demand(!isEmpty || message.output_config, `${path}: all messages must have non-empty content`);
    checkBlocks(`${path}.content`, message.role, message.content);
    if (message.role === "system" && !isEmpty) {
      demand(messages[n - 1]?.role === "user", `${path}: role 'system' must follow a 'user' message`);
      demand(
        (messages[n + 1]?.role ?? "assistant") === "assistant",
        `${path}: role 'system' must precede an 'assistant' message or end the array`,
      );
    }
  }
}

function checkToolPairs(messages: MessageParam[]): void {
  const seen = new Set<string | undefined>();
  const open = new Set<string | undefined>();
  const demandAnswered = (n: number) =>
    demand(
      open.size === 0,
      `messages.${n}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...open].join(", ")}.`,
    );
  // Neighbours of one role count as one message.
  let before = "";
  for (const [n, { role, content }] of messages.entries()) {
    if (role !== before && before !== "assistant") demandAnswered(n);
    before = role;
    for (const block of blocksOf(content)) {
      if (block.type === "tool_result") {
        demand(
          open.delete(block.tool_use_id),
          `messages.${n}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}.`,
        );
      } else if (role !== "assistant") {
        demandAnswered(n);
      } else if (block.type === "tool_use") {
        demand(!seen.has(block.id), `messages.${n}: \`tool_use\` ids must be unique`);
        seen.add(block.id);
        open.add(block.id);
      }
    }
  }
  demandAnswered(messages.length - 1);
}

function checkTools(tools: Body["tools"] = []): void {
  for (const [n, tool] of tools.entries()) {
    checkFields(`tools.${n}.custom.`, tool, toolFields);
    demand(/^[\w-]{1,128}$/.test(tool.name), `tools.${n}.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`);
    demand(tool.input_schema?.type === "object", `tools.${n}.custom.input_schema.type: Input should be 'object'`);
  }
  demand(new Set(tools.map((tool) => tool.name)).size === tools.length, "tools: Tool names must be unique.");
}

function checkCacheMarkers(body: Body): void {
  const blocks = [body.system, ...body.messages.map((message) => message.content)].flatMap(blocksOf);
  const inOrder = [...(body.tools ?? []), ...blocks.flatMap((block) => [...blocksOf(block.content), block]), body];
  const lives = inOrder.flatMap(({ cache_control }) => (cache_control ? [cache_control.ttl ?? "5m"] : []));
  demand(lives.length <= 4, `A maximum of 4 blocks with cache_control may be provided. Found ${lives.length}.`);
  demand(!/5m.*1h/.test(lives.join()), "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.");
}

function checkBetas(body: Body, betas: string): void {
  const needs: [field: string, isUsed: unknown, beta: RegExp][] = [
    ["context_management", body.context_management, /context-management-/],
    ["thinking.adaptive.display", body.thinking?.display === "updates", /thinking-display-updates-/],
    ["thinking.adaptive.block_binding", body.thinking?.block_binding, /thinking-binding-controls-/],
    ["messages.output_config", body.messages.some((message) => message.output_config), /per-turn-control-|mid-conversation-output-config-/],
  ];
  for (const [field, isUsed, beta] of needs) demand(!isUsed || beta.test(betas), `${field}: Extra inputs are not permitted`);
}

/** The rules for a reply's request and for a count's alike. */
function checkPrompt(body: Body, betas: string): void {
  demand(body.model, "model: Field required");
  checkBetas(body, betas);
  checkBlocks("system", "system", body.system);
  checkTools(body.tools);
  checkMessages(body.messages);
  checkToolPairs(body.messages);
  checkCacheMarkers(body);
}

export function checkCount(body: Body, betas: string): void {
  checkFields("", body, promptFields);
  checkPrompt(body, betas);
}

export function checkRequest(body: Body, betas: string): void {
  checkFields("", body, `${promptFields} ${replyFields}`);
  const { max_tokens, thinking } = body;
  demand(max_tokens !== undefined, "max_tokens: Field required");
  demand(max_tokens >= 1, "max_tokens: Input should be greater than or equal to 1");
  demand(
    max_tokens <= maxOutputTokens,
    `max_tokens: ${max_tokens} > ${maxOutputTokens}, which is the maximum allowed number of output tokens`,
  );
  demand(max_tokens > (thinking?.budget_tokens ?? 0), "`max_tokens` must be greater than `thinking.budget_tokens`.");
  checkPrompt(body, betas);
}
