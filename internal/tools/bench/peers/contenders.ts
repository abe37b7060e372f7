// The three systems, in front of the same model.
import assert from "node:assert/strict";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { OpenClaw } from "../../../../plugins/openclaw/e2e/openclaw.ts";
import { newFolder, serve } from "../../../test/testjs/gateway.ts";

export interface Contender {
  name: string;
  /** Sends one new message to a session, and returns the model's reply. */
  say(key: string, content: string): Promise<string | undefined>;
}

interface Message {
  role: string;
  content: string;
}

const agent = new Agent({ keepAlive: true });

/** Uses node:http, since fetch alone would cost a good part of a quick turn. */
async function complete(url: string, messages: Message[]): Promise<Message> {
  const sent = request(`${url}/v1/chat/completions`, { method: "POST", agent, headers: { "content-type": "application/json" } });
  const [response] = (await once(sent.end(JSON.stringify({ model: "instant", messages })), "response")) as [IncomingMessage];
  const body = (await json(response)) as { choices?: { message: Message }[] };
  return body.choices?.[0]?.message ?? assert.fail(JSON.stringify(body));
}

export async function turnpipe(model: string): Promise<Contender> {
  const { url } = await serve([`--upstream=${model}/v1`]);
  return { name: "Turnpipe", say: async (key, content) => (await complete(`${url}/s/${key}`, [{ role: "user", content }])).content };
}

interface GraphState {
  messages: { type: string; content: string }[];
}

/** One node that calls the model, in the caller's own process, and with no model library in between. */
export function langGraph(model: string, synced: boolean): Contender {
  const load = createRequire(join(process.env.LANGGRAPH_FOLDER ?? "", "index.js"));
  const { StateGraph, MessagesAnnotation, START } = load("@langchain/langgraph");
  const { SqliteSaver } = load("@langchain/langgraph-checkpoint-sqlite");
  const callModel = async (state: GraphState): Promise<object> => {
    const messages = state.messages.map(({ type, content }) => ({ role: type === "human" ? "user" : "assistant", content }));
    return { messages: [await complete(model, messages)] };
  };
  const checkpointer = SqliteSaver.fromConnString(join(newFolder(), "checkpoints.sqlite"));
  checkpointer.setup();
  if (synced) checkpointer.db.pragma("synchronous = FULL");
  const graph = new StateGraph(MessagesAnnotation).addNode("model", callModel).addEdge(START, "model").compile({ checkpointer });
  return {
    name: `LangGraph.js, synchronous ${["OFF", "NORMAL", "FULL"][checkpointer.db.pragma("synchronous", { simple: true })]}`,
    async say(key, content) {
      const state: GraphState = await graph.invoke({ messages: [{ role: "user", content }] }, { configurable: { thread_id: key } });
      return state.messages.at(-1)?.content;
    },
  };
}

export async function openClaw(model: string): Promise<Contender> {
  const openclaw = new OpenClaw();
  await openclaw.configure(`${model}/v1`);
  await openclaw.start();
  return { name: "OpenClaw", say: (key, content) => openclaw.say(`agent:main:${key}`, content) };
}
