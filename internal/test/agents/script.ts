// The conversations that are played. Whatever is said carries a mark such as "ask-0007", by which it can be traced anywhere.
import type { Request } from "./model/api.ts";

export interface Call {
  name: string;
  /** Text, for a tool that takes free text. */
  args: object | string;
}

/** One reply of the model. */
export interface Step {
  text: string;
  /** `returns` has marks that the call's result must hold. */
  calls: (Call & { id: string; returns: string[] })[];
  /** The marks of a sub-agent's report that comes after the results, as a message of its own. */
  brings?: string[];
  /** The request for it held nothing to answer but the client's summary, which so begins a turn. */
  answersSummary?: boolean;
  /** The stream stalls after the text, until the client leaves. */
  stalls?: boolean;
  /** The reply is held back until this is true. */
  waitsFor?(): boolean;
  /** Is shown the request before the reply is given. If it throws, the request is refused. */
  sees?(request: Request): unknown;
}

export interface Turn {
  conversation: Conversation;
  prompt: string;
  steps: Step[];
  /** How many of the steps the model has been asked for. */
  asked: number;
}

export interface Conversation {
  name: string;
  turns: Turn[];
  parent?: Conversation;
  /** The parent's reply up to which it starts with the parent's history, if it does. */
  forksAt?: Step;
  /** The session key, if the agent's ids settle it. */
  key?: string | undefined;
  /** How often the agent has compacted it. */
  compactions: number;
  /** The gateway must have compacted it too. */
  outgrowsWindow?: boolean;
}

let marks = 0;

export function newMark(kind: "ask" | "reply" | "call" | "file" | "side" | "digest"): string {
  marks++;
  return `${kind}-${String(marks).padStart(4, "0")}`;
}

export function marksIn(text: string): string[] {
  return text.match(/(?:ask|reply|call|file|side|digest)-\d{4}/g) ?? [];
}

/** The turns of its parent that a conversation starts with. */
function inheritedBy({ parent, forksAt }: Conversation): Turn[] {
  if (!parent || !forksAt) return [];
  const turns = parent.turns.slice(0, parent.turns.findIndex((turn) => turn.steps.includes(forksAt)) + 1);
  return turns.map((turn) => ({ ...turn, steps: turn.steps.slice(0, turn.steps.indexOf(forksAt) + 1 || undefined) }));
}

export function turnsOf(conversation: Conversation): Turn[] {
  return [...inheritedBy(conversation), ...conversation.turns];
}

/** The marks that the user and the model put into a conversation. */
export function marksOf(conversation: Conversation): string[] {
  const said = turnsOf(conversation).map((turn) => [turn.prompt, turn.steps]);
  return marksIn(JSON.stringify(said));
}

/** The replies that the model has given whole. */
export function stepsGiven(conversation: Conversation): Step[] {
  return turnsOf(conversation)
    .flatMap((turn) => turn.steps.slice(0, turn.asked))
    .filter((step) => !step.stalls);
}

/** The marks by which a reply shows in a history. */
export function marksOfReply(step: Step): string[] {
  return [...marksIn(step.text), ...step.calls.map((call) => call.id)];
}

const subjects = ["The pump", "A night crew", "The north gate", "Our supplier", "The second boiler", "An inspector", "The old ledger"];
const verbs = ["was checked against", "fell behind", "now depends on", "was moved next to", "gave the same reading as"];
const objects = ["the spring schedule", "the spare valve", "last week's order", "the loading dock"];
let sentences = 0;

/** Lines of about 16 tokens, no two alike. */
export function prose(lines: number): string {
  const line = () => {
    const n = sentences++;
    return `${subjects[n % subjects.length]} ${verbs[n % verbs.length]} ${objects[n % objects.length]} on day ${n}.`;
  };
  return Array.from({ length: lines }, line).join("\n");
}

export function words(lines = 2): Step {
  return { text: `Here is ${newMark("reply")}.\n${prose(lines)}`, calls: [] };
}

export function calling(call: Call, returns: string[] = []): Step["calls"][number] {
  return { ...call, id: newMark("call"), returns };
}

/** The marks of a turn's last reply. */
export function reportOf(turn: Turn): string[] {
  return marksIn(turn.steps.at(-1)?.text ?? "");
}

export function newTurn(conversation: Conversation, request: string, steps: Step[]): Turn {
  const turn = { conversation, prompt: `${request} (${newMark("ask")})`, steps, asked: 0 };
  conversation.turns.push(turn);
  return turn;
}
