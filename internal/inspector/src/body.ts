// Reads request bodies and messages for display. It knows the shapes of OpenAI's chat and
// Responses APIs, Anthropic's and the engines', and shows anything else as JSON or as it is.

export interface Piece {
  /** Empty for ordinary text. */
  label: string;
  text: string;
}

export interface Message {
  role: string;
  pieces: Piece[];
  /** Two messages are the same if their keys are. */
  key: string;
}

export interface Body {
  raw: string;
  /** What comes before the conversation: settings, tools and the system prompt. */
  preamble: Message[];
  conversation: Message[];
}

type Fields = Record<string, unknown>;

const isObject = (value: unknown): value is Fields => typeof value === "object" && value !== null && !Array.isArray(value);
const textOf = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? ""));
const inline = (value: unknown) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

function pieces(content: unknown): Piece[] {
  if (content === null || content === undefined || content === "") return [];
  if (Array.isArray(content)) return content.flatMap(pieces);
  if (!isObject(content)) return [{ label: "", text: textOf(content) }];
  const type = inline(content.type);
  const call = isObject(content.function) ? content.function : content;
  if (typeof content.text === "string") return pieces(content.text);
  if (typeof content.thinking === "string") return [{ label: "thinking", text: content.thinking }];
  if (["function", "function_call", "toolCall", "tool_use"].includes(type)) {
    return [{ label: `calls ${inline(call.name)}`, text: inline(call.arguments ?? call.input) }];
  }
  if (["tool_result", "function_call_output"].includes(type)) {
    return pieces(content.content ?? content.output).map((piece) => ({ ...piece, label: piece.label || "result" }));
  }
  // An image is named and never loaded: its address is somebody else's text.
  if (type.includes("image")) return [{ label: "image", text: `${inline(content).length.toLocaleString("en")} bytes, not shown` }];
  return [{ label: type, text: textOf(content) }];
}

const roles = new Map([
  ["toolResult", "tool"],
  ["function_call_output", "tool"],
  ["function_call", "assistant"],
  ["compactionSummary", "summary"],
]);

export const roleName = (role: string) => roles.get(role) ?? role;

export function readMessage(value: unknown): Message {
  const key = inline(value);
  if (!isObject(value)) return { role: "user", pieces: pieces(value), key };
  const role = roleName(inline(value.role ?? value.type));
  if (value.role === undefined) return { role, pieces: pieces(value), key };
  const thinking = value.reasoning_content ?? value.reasoning;
  const known = pieces([thinking ? { thinking: textOf(thinking) } : null, value.summary, value.content, value.tool_calls]);
  return { role, pieces: known.length > 0 ? known : [{ label: "no text", text: key }], key };
}

function parse(raw: string): unknown {
  try {
    return JSON.parse(raw);
  } catch {
    return undefined;
  }
}

const section = (role: string, content: Piece[]): Message => ({ role, pieces: content, key: JSON.stringify([role, content]) });

export function readBody(raw: string): Body {
  const body = parse(raw);
  if (!isObject(body) || (body.messages ?? body.input) === undefined) {
    return { raw, preamble: [], conversation: [section("text", pieces(raw))] };
  }
  const { messages, input, system, instructions, tools, ...settings } = body;
  const all = [messages ?? input].flat().map(readMessage);
  const start = all.findIndex((message) => message.role !== "system" && message.role !== "developer");
  const sections = [
    section(
      "settings",
      pieces(
        Object.entries(settings)
          .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
          .join("\n"),
      ),
    ),
    section("tools", tools === undefined ? [] : pieces(textOf(tools))),
    section("system", pieces([system, instructions])),
  ];
  const leading = all.splice(0, start < 0 ? all.length : start);
  return { raw, preamble: [...sections.filter((s) => s.pieces.length > 0), ...leading], conversation: all };
}

export const plainText = (message: Message) => message.pieces.map((p) => (p.label ? `${p.label}: ${p.text}` : p.text)).join("\n");
