// What the scenarios need of a client.
import { join } from "node:path";
import type { Dialect } from "../model/model.ts";
import type { Call, Step, Turn } from "../script.ts";

export const modelName = "scripted";
export const apiKey = "sk-made-up-for-this-test";
/** The window that each agent is told of. The scenarios never fill it, so an agent compacts only when it is told to. */
export const believedWindow = 400_000;

/** A program that holds a conversation, and has a tool that reads files. */
export interface Client extends Dialect {
  /** Matches the user message that the client opens each conversation with, if it has one of its own. */
  readonly preamble?: RegExp;
  /** Starts a process, in a new conversation. */
  start(): Promise<void>;
  stop(): Promise<void>;
  /** Runs a turn to its end, and returns the last words that the client shows. */
  say(prompt: string): Promise<string>;
  /** The key that the gateway should give the current conversation, if the client sends an id. */
  sessionKey(): string | undefined;
  /** The call to the client's tool that reads a file. */
  readCall(path: string): Call;
}

export interface Agent extends Client {
  /** Ends the process, and takes up its conversation in a new one. */
  resume(): Promise<void>;
  newConversation(): Promise<void>;
  /** Begins a conversation that the agent compacts by itself, whenever it has about that many tokens. */
  newShortConversation?(tokens: number): Promise<void>;
  /** Stops the running turn, as a user would. */
  abort(): Promise<void>;
  /** Has the agent summarise its own history. */
  compact(): Promise<void>;
  /** The replies that run a sub-agent for each task, all at once, and collect their reports. */
  delegate(tasks: Turn[]): Step[];
}

export function installed(...path: string[]): string {
  return join(process.env.AGENTS_MODULES ?? "node_modules", ...path);
}
