// Presents an OpenClaw engine as one of ours, and calls it as OpenClaw would.
import type {
  Anchor,
  AssembleParams,
  AssembleResult,
  Call,
  CompactResult,
  CompleteRequest,
  Engine,
  Entry,
  Info,
  MaintainResult,
  Message,
} from "../contract.ts";
import { agentId, complete, current } from "./helpers.ts";

type Method<Result> = (params: object) => Promise<Result> | Result;
type Rollback = () => unknown;

export interface OpenClawEngine {
  info: Info;
  assemble: Method<Omit<AssembleResult, "messages"> & { messages: Message[] }>;
  compact: Method<CompactResult>;
  commitTurn?: Method<{ status: "committed" | "duplicate" }>;
  bootstrap?: Method<{ bootstrapped: boolean }>;
  maintain?: Method<MaintainResult>;
  prepareSubagentSpawn?: Method<{ rollback?: Rollback } | undefined>;
  onSubagentEnded?: Method<void>;
  dispose?(): Promise<void> | void;
}

/** Bounds each map of what is remembered by session or by child. */
const maxRemembered = 16 << 10;

function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > maxRemembered) map.delete(map.keys().next().value ?? key);
}

export function adapt(id: string, plugin: OpenClawEngine): Engine {
  const { commitTurn, bootstrap, maintain, prepareSubagentSpawn, onSubagentEnded } = plugin;
  /** For each session, the last entry that it had when the plugin was bootstrapped. */
  const bootstrapped = new Map<string, string | undefined>();
  const rollbacks = new Map<string, Rollback>();

  const invoke = async <R>(method: Method<R>, call: Call, params: object, memory?: string): Promise<R> =>
    current.run({ call, memory }, () => method.call(plugin, { ...hostFields(call), ...params }));
  const sessionFile = (call: Call): object => ({ sessionFile: call.sessionKey ?? call.sessionId });

  async function assemble(p: AssembleParams): Promise<AssembleResult> {
    // OpenClaw bootstraps before every turn, and plugins notice resets and branches there.
    const last = p.messages.at(-1)?.id;
    if (bootstrap && bootstrapped.get(p.sessionId) !== last) await invoke(bootstrap, p, sessionFile(p));
    remember(bootstrapped, p.sessionId, last);
    const memory = p.prompt ? (await p.runtime.searchMemory({ query: p.prompt })).systemPromptAddition : undefined;
    const ids = new Map(p.messages.map((entry) => [entry.message, entry.id]));
    const params = {
      messages: [...ids.keys()],
      tokenBudget: p.tokenBudget,
      availableTools: new Set(p.availableTools),
      model: p.model,
      prompt: p.prompt,
    };
    const result = await invoke(plugin.assemble, p, params, memory || undefined);
    return { ...result, messages: result.messages.map((message) => ({ id: ids.get(message), message })) };
  }

  return {
    info: { ...plugin.info, id },
    // On a durable turn OpenClaw calls neither ingest nor afterTurn, so plugins may store there what commitTurn stores.
    ingest() {},
    ingestBatch() {},
    assemble,
    async compact(p) {
      const { tokenBudget, currentTokenCount, compactionTarget, force, customInstructions, abortSignal } = p;
      const answer = await invoke(plugin.compact, p, {
        agentId,
        tokenBudget,
        currentTokenCount,
        compactionTarget,
        force,
        customInstructions,
        abortSignal,
      });
      // To OpenClaw a summary here only reports one. Our host would put it in place of the history.
      const { tokensBefore = 0, tokensAfter = 0, details, sessionId } = answer.result ?? {};
      return {
        ...answer,
        result: answer.result && { tokensBefore: Math.ceil(tokensBefore), tokensAfter: Math.ceil(tokensAfter), details, sessionId },
      };
    },
    commitTurn:
      commitTurn &&
      ((p) => {
        const admission = { ...anchor(p, p.admission), logicalTurnId: p.advancementKey, role: "user" };
        const turn = { advancementKey: p.advancementKey, admission, terminal: anchor(p, p.terminal), isHeartbeat: p.isHeartbeat };
        return invoke(commitTurn, p, { ...turn, messages: p.messages.map((entry: Entry) => entry.message) });
      }),
    bootstrap: bootstrap && ((p) => invoke(bootstrap, p, sessionFile(p))),
    maintain:
      maintain &&
      ((p) => invoke(maintain, p, { ...sessionFile(p), ...(accepts(plugin.info, "abortSignal") && { abortSignal: p.abortSignal }) })),
    prepareSubagentSpawn:
      prepareSubagentSpawn &&
      (async (p) => {
        const { parentSessionId, parentSessionKey, childSessionId, childSessionKey, contextMode, ttlMs } = p;
        const handle = await invoke(prepareSubagentSpawn, p, {
          parentSessionId,
          parentSessionKey,
          childSessionId,
          childSessionKey,
          contextMode,
          ttlMs,
        });
        if (!handle?.rollback) return {};
        remember(rollbacks, childSessionId, handle.rollback.bind(handle));
        return { rollback: childSessionId };
      }),
    async rollbackSubagentSpawn({ childSessionId }) {
      await rollbacks.get(childSessionId)?.();
      rollbacks.delete(childSessionId);
    },
    async onSubagentEnded(p) {
      rollbacks.delete(p.childSessionId);
      if (onSubagentEnded) await invoke(onSubagentEnded, p, { childSessionKey: p.childSessionKey, reason: p.reason });
    },
    dispose: () => plugin.dispose?.(),
  };
}

const accepts = (info: Info, field: string): boolean => info.acceptedHostParams?.includes(field) ?? true;

function anchor({ sessionId, sessionKey }: Call, place: Anchor): object {
  return {
    agentId,
    sessionId,
    sessionKey,
    storePath: "",
    generation: sessionId,
    rawSeq: place.activeMessagePosition + 1,
    effectiveParentId: null,
    ...place,
  };
}

/** The host has left out the fields that the plugin does not accept. */
function hostFields({ sessionId, sessionKey, sessionTarget, runtimeSettings, runtimeContext, runtime }: Call): object {
  const llm = { complete: (request: CompleteRequest): Promise<object> => complete(runtime, request) };
  const target = sessionTarget && { agentId, ...sessionTarget };
  const rewriteTranscriptEntries = ({ replacements }: { replacements: { entryId: string; message: Message }[] }): Promise<MaintainResult> =>
    runtime.rewriteTranscriptEntries({ replacements });
  return {
    sessionId,
    ...(sessionKey !== undefined && { sessionKey }),
    ...(target && { sessionTarget: target }),
    ...(runtimeSettings && { runtimeSettings: { diagnostics: { fallbackReason: null, degradedReason: null }, ...runtimeSettings } }),
    ...(runtimeContext && { runtimeContext: { ...runtimeContext, sessionTarget: target, rewriteTranscriptEntries, llm } }),
  };
}
