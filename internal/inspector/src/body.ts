// Reads request bodies and messages for display. It knows the shapes of OpenAI's chat and
// Responses APIs, Anthropic's and the engines', and shows anything else as JSON or as it is.

export interface Piece {
  /** Empty for ordinary text. */
  label: string;
  text: string;
  /** What tells two attachments apart, which is not shown. */
  data?: string;
}

export interface Message {
  role: string;
  pieces: Piece[];
}

export interface Body {
  raw: string;
  /** What comes before the conversation: settings, tools and the system prompt. */
  preamble: Message[];
  conversation: Message[];
  /** Where it asks the provider to cache a prefix. */
  cacheMarkers: string[];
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
  if (typeof content.thinking === "string") return [{ label: "thinking", text: content.thinking || "(opaque)" }];
  if (["function", "function_call", "toolCall", "tool_use"].includes(type)) {
    return [{ label: `calls ${inline(call.name)}`, text: argumentsOf(call.arguments ?? call.input) }];
  }
  if (["tool_result", "function_call_output"].includes(type)) {
    return pieces(content.content ?? content.output).map((piece) => ({ ...piece, label: piece.label || "result" }));
  }
  // An attachment is named and never loaded: its address is somebody else's text.
  const data = inline({ ...content, cache_control: undefined });
  if (/image|audio|file|document|redacted/.test(type) || data.includes('"encrypted_content"'))
    return [{ label: type, text: `${data.length.toLocaleString("en")} bytes, not shown`, data }];
  return [{ label: type, text: textOf(JSON.parse(data)) }];
}

/** A line for each, with strings as they decode, since most of an agent's are code. */
function argumentsOf(written: unknown): string {
  const value = typeof written === "string" ? parse(written) : written;
  if (!isObject(value)) return inline(written);
  return Object.entries(value)
    .map(([name, member]) => `${name}: ${inline(member)}`)
    .join("\n");
}

const roles = new Map([
  ["toolResult", "tool"],
  ["function_call_output", "tool"],
  ["function_call", "assistant"],
  ["compactionSummary", "summary"],
]);

export const roleName = (role: string) => roles.get(role) ?? role;

export function readMessage(value: unknown): Message {
  if (!isObject(value)) return { role: "user", pieces: pieces(value) };
  const role = roleName(inline(value.role ?? value.type));
  if (value.role === undefined) return { role, pieces: pieces(value) };
  if (Array.isArray(value.tools)) return { role: "tools", pieces: value.tools.map(tool) };
  const thinking = value.reasoning_content ?? value.reasoning;
  const known = pieces([thinking ? { thinking: textOf(thinking) } : null, value.summary, value.content, value.tool_calls]);
  return { role, pieces: known.length > 0 ? known : [{ label: "no text", text: inline({ ...value, timestamp: undefined }) }] };
}

function tool(value: unknown): Piece {
  const outer = isObject(value) ? value : {};
  const { name, description, cache_control: _, ...rest } = isObject(outer.function) ? outer.function : outer;
  return { label: inline(name ?? outer.type), text: [description, rest].map(inline).filter(Boolean).join("\n") };
}

function parse(raw: string): unknown {
  try {
    return JSON.parse(raw);
  } catch {
    return undefined;
  }
}

const hasMarker = (value: unknown): boolean =>
  Array.isArray(value) ? value.some(hasMarker) : isObject(value) && (isObject(value.cache_control) || hasMarker(value.content));

export function readBody(raw: string): Body {
  const body = parse(raw);
  if (!isObject(body) || (body.messages ?? body.input) === undefined) {
    return { raw, preamble: [], conversation: [{ role: "text", pieces: pieces(raw) }], cacheMarkers: [] };
  }
  const { messages, input, system, instructions, tools, ...settings } = body;
  const listed = [messages ?? input].flat();
  const all = listed.map(readMessage);
  const start = all.findIndex((message) => !["system", "developer", "tools"].includes(message.role));
  const sections = [
    { role: "settings", pieces: Object.entries(settings).map(([label, value]) => ({ label, text: JSON.stringify(value) })) },
    { role: "tools", pieces: Array.isArray(tools) ? tools.map(tool) : [] },
    { role: "system", pieces: pieces([system, instructions]) },
  ];
  const cacheMarkers = [
    ...(hasMarker(tools) ? ["the tools"] : []),
    ...(hasMarker(system) ? ["the system prompt"] : []),
    ...listed.flatMap((message, i) => (hasMarker(message) ? [`the request's message ${i + 1}`] : [])),
  ];
  const leading = all.splice(0, start < 0 ? all.length : start);
  return { raw, preamble: [...sections.filter((s) => s.pieces.length > 0), ...leading], conversation: all, cacheMarkers };
}

export const plainText = (message: Message) => message.pieces.map((p) => (p.label ? `${p.label}: ${p.text}` : p.text)).join("\n");
