// The form of a request to OpenAI's Responses, and what the provider refuses in it.
import { demand } from "./api.ts";
import { checkFields, checkName } from "./openai.ts";

export interface Part {
  type: string;
  text?: string;
  encrypted_content?: string;
}

export interface ToolParam {
  type: string;
  name?: string;
  parameters?: object;
  tools?: ToolParam[];
}

export interface Item {
  type?: string;
  id?: string;
  role?: string;
  content?: string | Part[] | null;
  summary?: Part[];
  encrypted_content?: string | null;
  call_id?: string;
  name?: string;
  arguments?: string;
  input?: string;
  output?: string | Part[];
  tools?: ToolParam[];
}

export interface Body {
  model: string;
  input: string | Item[];
  instructions?: string;
  tools?: ToolParam[];
  include?: string[];
  previous_response_id?: string;
  max_output_tokens?: number;
  store?: boolean;
  stream?: boolean;
}

const bodyFields = `model input instructions tools tool_choice parallel_tool_calls include previous_response_id max_output_tokens reasoning
  text store stream stream_options temperature top_p truncation metadata client_metadata user safety_identifier service_tier
  prompt_cache_key prompt_cache_retention`;
/** Every item may have a type, an id and Codex's metadata too. */
const itemRules: Record<string, { required: string[]; optional?: string; idPrefix?: string }> = {
  message: { required: ["role", "content"], optional: "status phase", idPrefix: "msg" },
  reasoning: { required: ["summary"], optional: "content encrypted_content status", idPrefix: "rs" },
  function_call: { required: ["call_id", "name", "arguments"], optional: "namespace status", idPrefix: "fc" },
  function_call_output: { required: ["call_id", "output"], optional: "name namespace status", idPrefix: "fc" },
  custom_tool_call: { required: ["call_id", "name", "input"], optional: "namespace status", idPrefix: "ctc" },
  custom_tool_call_output: { required: ["call_id", "output"], optional: "name", idPrefix: "ctc" },
  additional_tools: { required: ["role", "tools"] },
  agent_message: { required: ["author", "recipient", "content"] },
  configuration_update: { required: [], optional: "reasoning" },
  compaction: { required: ["encrypted_content"] },
  compaction_trigger: { required: [] },
  item_reference: { required: ["id"] },
};
const partFields: Record<string, string> = {
  input_text: "text",
  output_text: "text annotations logprobs",
  encrypted_content: "encrypted_content",
};
const toolFields: Record<string, string> = {
  function: "name description parameters strict defer_loading output_schema",
  custom: "name description format defer_loading",
  namespace: "name description tools",
};

export function itemsOf({ input }: Body): Item[] {
  return typeof input === "string"
    ? [{ type: "message", role: "user", content: input }]
    : input.map((item) => ({ type: "message", ...item }));
}

function checkTools(path: string, tools: ToolParam[] = []): void {
  for (const [n, tool] of tools.entries()) {
    const fields = toolFields[tool.type];
    demand(fields, `Invalid value for '${path}[${n}].type': '${tool.type}'.`, "invalid_value");
    checkFields(`${path}[${n}].`, tool, `type ${fields}`);
    checkName(`${path}[${n}].name`, tool.name);
    checkTools(`${path}[${n}].tools`, tool.tools);
  }
}

function checkParts(path: string, parts: Item["content"], types: string[]): void {
  for (const [n, part] of (Array.isArray(parts) ? parts : []).entries()) {
    demand(
      types.includes(part.type),
      `Invalid value for '${path}[${n}].type': '${part.type}'. Supported values are: ${types}.`,
      "invalid_value",
    );
    checkFields(`${path}[${n}].`, part, `type ${partFields[part.type]}`);
  }
}

function checkItem(item: Item, n: number): void {
  const path = `input[${n}]`;
  const rules = itemRules[item.type ?? ""];
  demand(rules, `Invalid value for '${path}.type': '${item.type}'.`, "invalid_value");
  const { required, optional = "", idPrefix = "" } = rules;
  checkFields(`${path}.`, item, `type id internal_chat_message_metadata_passthrough ${required.join(" ")} ${optional}`);
  for (const field of required) demand(field in item, `Missing required parameter: '${path}.${field}'.`, "missing_required_parameter");
  demand(
    item.id?.startsWith(idPrefix) ?? true,
    `Invalid '${path}.id': '${item.id}'. Expected an ID that begins with '${idPrefix}'.`,
    "invalid_value",
  );
  demand(
    /^(user|assistant|system|developer)$/.test(item.role ?? "user"),
    `Invalid value for '${path}.role': '${item.role}'.`,
    "invalid_value",
  );
  if (item.type?.endsWith("_call")) checkName(`${path}.name`, item.name);
  if (item.type === "message") checkParts(`${path}.content`, item.content, [item.role === "assistant" ? "output_text" : "input_text"]);
  if (item.type === "agent_message") checkParts(`${path}.content`, item.content, ["input_text", "encrypted_content"]);
  if (item.type === "reasoning") demand(!item.content?.length, `Invalid '${path}.content': array too long.`, "array_above_max_length");
  checkParts(`${path}.output`, item.output, ["input_text"]);
  checkTools(`${path}.tools`, item.tools);
}

export function checkRequest(body: Body): void {
  checkFields("", body, bodyFields);
  demand(body.model, "Missing required parameter: 'model'.", "missing_required_parameter");
  demand((body.max_output_tokens ?? 16) >= 16, "Invalid 'max_output_tokens': integer below minimum value.", "integer_below_min_value");
  checkTools("tools", body.tools);
  const items = itemsOf(body);
  items.forEach(checkItem);
  const ids = items.flatMap((item) => item.id ?? []);
  const repeated = ids.find((id, n) => ids.indexOf(id) < n);
  demand(!repeated, `Duplicate item found with id ${repeated}. Remove duplicate items from your input and try again.`);
  demand(!items.slice(0, -1).some((item) => item.type === "compaction_trigger"), "A compaction trigger must be the final input item.");
}

/** Takes the whole history, with what the request only refers to filled in. */
export function checkToolPairs(items: Item[]): void {
  const open = new Map<string | undefined, string>();
  for (const { type = "", call_id } of items) {
    if (type.endsWith("_call")) open.set(call_id, `${type}_output`);
    if (type.endsWith("_call_output")) {
      demand(open.get(call_id) === type, `No tool call found for ${type.replaceAll("_", " ")} with call_id ${call_id}.`);
      open.delete(call_id);
    }
  }
  demand(open.size === 0, `No tool output found for function call ${[...open.keys()][0]}.`);
}
