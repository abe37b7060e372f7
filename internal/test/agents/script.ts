// The conversations that are played. Whatever is said carries a mark such as "ask-0007", by which it can be traced anywhere.
import type { Call } from "./model.ts";

/** One reply of the model. */
export interface Step {
  text: string;
  /** `returns` has marks that the call's result must hold. */
  calls: (Call & { id: string; returns: string[] })[];
  /** The stream stalls after the text, until the client leaves. */
  stalls?: boolean;
  /** The reply waits until the model has been asked for these turns too. */
  meets?: Turn[];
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
  /** The session key, if the agent's ids settle it. */
  key?: string | undefined;
  /** How often the agent has compacted it. */
  compactions: number;
}

let marks = 0;

export function newMark(kind: "ask" | "reply" | "call" | "file" | "side" | "digest"): string {
  marks++;
  return `${kind}-${String(marks).padStart(4, "0")}`;
}

export function marksIn(text: string): string[] {
  return text.match(/(?:ask|reply|call|file|side|digest)-\d{4}/g) ?? [];
}

/** The marks that the user and the model put into a conversation. */
export function marksOf(conversation: Conversation): string[] {
  const said = conversation.turns.map((turn) => [turn.prompt, turn.steps.map((step) => [step.text, step.calls])]);
  return marksIn(JSON.stringify(said));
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

export function newTurn(conversation: Conversation, request: string, steps: Step[]): Turn {
  const turn = { conversation, prompt: `${request} (${newMark("ask")})`, steps, asked: 0 };
  conversation.turns.push(turn);
  return turn;
}
