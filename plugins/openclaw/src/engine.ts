// The context engine that OpenClaw sees. It makes one for each turn, and no failure of the gateway leaves a method here.
import type { Bridge } from "./bridge.ts";
import { sessionPath } from "./gateway.ts";
import type { CompactResult, Message, Target } from "./host.ts";
import { estimateTokens, inbound, stampOf } from "./messages.ts";
import type { Spawn } from "./subagents.ts";
import { describeTools, listTools, toolName } from "./tools.ts";

interface Call {
  sessionId: string;
  sessionKey?: string;
  agentId?: string;
  sessionTarget?: { agentId?: string };
}

interface AssembleParams extends Call {
  messages: Message[];
  tokenBudget?: number;
  availableTools?: Set<string>;
  model?: string;
  prompt?: string;
}

interface Assembled {
  messages: Message[];
  estimatedTokens: number;
  systemPromptAddition?: string;
  promptAuthority?: "assembled" | "preassembly_may_overflow";
}

interface CompactParams extends Call {
  tokenBudget?: number;
  customInstructions?: string;
  abortSignal?: AbortSignal;
  runtimeContext?: { model?: string };
}

/** What the gateway assembled, and the stamps of the messages that it accounts for. */
interface History {
  assembled: Assembled;
  known: Set<string>;
}

function targetOf({ sessionId, sessionKey = sessionId, agentId, sessionTarget }: Call): Target {
  return { agentId: agentId ?? sessionTarget?.agentId ?? /^agent:([^:]+):/.exec(sessionKey)?.[1], sessionId, sessionKey };
}

/** After an overflow OpenClaw passes the open turn too, which is not in the transcript that an engine may read. */
function openTurn(messages: Message[], known: Set<string>): Message[] {
  const after = messages.findLastIndex((message) => known.has(stampOf(message))) + 1;
  return messages.slice(after).filter((message) => message.role !== "compactionSummary");
}

export class Engine {
  readonly info = {
    id: "turnpipe",
    name: "Turnpipe",
    ownsCompaction: true,
    transcriptSemantics: { currentTurnFence: "before-current-turn-entry-v1", turnAdvancementIdempotency: "atomic-idempotent-v1" },
  };
  readonly #bridge: Bridge;
  /** The turn that has been assembled and not committed. Its `history` is absent if the gateway failed it. */
  #turn: { target: Target; prompt?: string; history?: History; stale?: boolean } | undefined;

  constructor(bridge: Bridge) {
    this.#bridge = bridge;
  }

  /** Messages are read from the transcript, where they have ids. */
  async ingest(): Promise<{ ingested: boolean }> {
    return { ingested: false };
  }

  /** OpenClaw calls this before every model call. A turn keeps its first answer while that fits, so that its prompt stays cached. */
  async assemble(params: AssembleParams): Promise<Assembled> {
    const target = targetOf(params);
    let turn = this.#turn;
    if (turn?.target.sessionId !== target.sessionId || turn.stale || turn.prompt !== params.prompt || !this.#fits(turn.history, params)) {
      const history = await this.#bridge.attempt("OpenClaw's own history serves this turn", () => this.#fetch(target, params));
      turn = this.#turn = { target, prompt: params.prompt, history };
    }
    if (!turn.history) {
      return { messages: params.messages, estimatedTokens: estimateTokens(params.messages), promptAuthority: "preassembly_may_overflow" };
    }
    const { assembled, known } = turn.history;
    const open = openTurn(params.messages, known);
    return { ...assembled, messages: [...assembled.messages, ...open], estimatedTokens: assembled.estimatedTokens + estimateTokens(open) };
  }

  #fits(history: History | undefined, { messages, tokenBudget = Infinity }: AssembleParams): boolean {
    return !history || history.assembled.estimatedTokens + estimateTokens(openTurn(messages, history.known)) <= tokenBudget;
  }

  #fetch(target: Target, params: AssembleParams): Promise<History> {
    const { gateway, config } = this.#bridge;
    const path = sessionPath(target.sessionKey);
    return this.#bridge.sync(target, true, async ({ stamps }) => {
      const open = openTurn(params.messages, new Set([...stamps, ...(this.#turn?.history?.known ?? [])]));
      const tools = params.availableTools?.has(toolName) ? await listTools(gateway, target.sessionKey) : [];
      const guide = describeTools(tools);
      const guideTokens = Math.ceil(guide.length / 4);
      const tokenBudget = params.tokenBudget && Math.max(1, Math.floor(params.tokenBudget) - estimateTokens(open) - guideTokens);
      const size = { tokenBudget: tokenBudget || undefined, model: config.model ?? params.model };
      const availableTools = [...(params.availableTools ?? []), ...tools.map((tool) => tool.name)];
      const request = { ...size, prompt: params.prompt, availableTools };
      const answer = await gateway.send<Assembled & { trimmed: number }>(`${path}/assemble`, request);
      if (answer.trimmed > 0)
        void this.#bridge.attempt("no compaction began", () => gateway.send(`${path}/compact`, { ...size, background: true }));
      const estimatedTokens = answer.estimatedTokens + guideTokens;
      const systemPromptAddition = [guide, answer.systemPromptAddition].filter(Boolean).join("\n\n") || undefined;
      const messages = inbound(answer.messages);
      return { assembled: { messages, estimatedTokens, systemPromptAddition }, known: new Set([...stamps, ...messages.map(stampOf)]) };
    });
  }

  /** OpenClaw has the turn on disk, and the backlog has the debt, so the commit holds whether or not the gateway answers. */
  async commitTurn(params: Call): Promise<{ status: "committed" }> {
    const target = targetOf(params);
    if (this.#turn?.target.sessionId === target.sessionId) this.#turn = undefined;
    await this.#bridge.attempt("the turn will be sent later", () => this.#bridge.deliver(target));
    return { status: "committed" };
  }

  async compact(params: CompactParams): Promise<CompactResult> {
    const { gateway, config, host } = this.#bridge;
    const target = targetOf(params);
    if (this.#turn) this.#turn.stale = true;
    const request = {
      focus: params.customInstructions,
      model: config.model ?? params.runtimeContext?.model,
      tokenBudget: Math.floor(params.tokenBudget ?? 0) || undefined,
    };
    const consequence = "OpenClaw compacts by itself";
    const signal = AbortSignal.any([AbortSignal.timeout(config.compactTimeoutMs), ...(params.abortSignal ? [params.abortSignal] : [])]);
    async function send(): Promise<CompactResult> {
      const result = await gateway.send<CompactResult>(`${sessionPath(target.sessionKey)}/compact`, request, signal);
      if (!result.ok) throw new Error(result.reason);
      return result;
    }
    const synced = await this.#bridge.attempt(consequence, () => this.#bridge.sync(target, true, () => true));
    const answer = synced && (await this.#bridge.attempt(consequence, send, config.compactTimeoutMs));
    if (!answer) {
      params.abortSignal?.throwIfAborted();
      return host.delegateCompaction(params);
    }
    // The gateway's session id and entry ids would mislead OpenClaw.
    const { summary, tokensBefore = 0, tokensAfter } = answer.result ?? {};
    return {
      ok: answer.ok,
      compacted: answer.compacted,
      reason: answer.reason,
      result: answer.result && { summary, tokensBefore, tokensAfter },
    };
  }

  async prepareSubagentSpawn(spawn: Spawn): Promise<{ rollback(): Promise<void> }> {
    const { subagents } = this.#bridge;
    await this.#bridge.attempt("the sub-agent will be a session without a parent", () => subagents.prepare(spawn));
    return { rollback: () => this.onSubagentEnded({ childSessionKey: spawn.childSessionKey }) };
  }

  async onSubagentEnded({ childSessionKey, reason }: { childSessionKey: string; reason?: string }): Promise<void> {
    await this.#bridge.attempt("the sub-agent's end will be sent later", () =>
      this.#bridge.endSubagent({ sessionKey: childSessionKey, reason }),
    );
  }

  /** A failed turn, and a reply to a sub-agent's result, get no commit. */
  async dispose(): Promise<void> {
    const target = this.#turn?.target;
    if (target) await this.#bridge.attempt("the turn waits for the next", async () => this.#bridge.backlog.add(target));
  }
}
