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
import { complete, current } from "./helpers.ts";
import { agentId, keyOf, provider, uniqueKey } from "./names.ts";
import { remember } from "./remember.ts";
import type { Tools } from "./tools.ts";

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

export type Hook = (event: object, context: object) => unknown;

/** What a plugin has registered. */
export interface Plugin {
  id: string;
  engine: OpenClawEngine;
  tools: Tools;
  sessionEndHooks: Hook[];
  /** OpenClaw's configuration and folders, which it gives to factories and with calls. */
  surroundings: object;
}

/** Tools need the session's key, and `runtimeContext` its model, whatever the plugin accepts. */
const neededHostParams = ["sessionKey", "runtimeSettings"];

export function adapt({ id, engine: plugin, tools, sessionEndHooks, surroundings }: Plugin): Omit<Engine, "ingest"> {
  const { commitTurn, bootstrap, maintain, prepareSubagentSpawn, onSubagentEnded } = plugin;
  /** For each session, the last entry that it had when the plugin was bootstrapped. */
  const bootstrapped = new Map<string, string | undefined>();
  const rollbacks = new Map<string, Rollback>();
  /** The keys of the children that have not ended. The gateway has none for one that was erased while this engine took no calls. */
  const childKeys = new Map<string, string>();

  const invoke = async <R>(method: Method<R>, call: Call, params: object, memory?: string): Promise<R> =>
    current.run({ call, memory }, () => method.call(plugin, { ...hostFields(call, plugin.info, surroundings), ...params }));
  const sessionFile = (call: Call): object => ({ sessionFile: keyOf(call) });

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

  const accepted = plugin.info.acceptedHostParams;
  return {
    info: { ...plugin.info, id, tools: tools.declared, acceptedHostParams: accepted && [...new Set([...accepted, ...neededHostParams])] },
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
        const { parentSessionId, childSessionId, contextMode, ttlMs } = p;
        remember(childKeys, childSessionId, p.childSessionKey);
        const handle = await invoke(prepareSubagentSpawn, p, {
          parentSessionId,
          parentSessionKey: uniqueKey(p.parentSessionKey, p.firstSessionId),
          childSessionId,
          childSessionKey: uniqueKey(p.childSessionKey, childSessionId),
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
      childKeys.delete(childSessionId);
    },
    async onSubagentEnded(p) {
      rollbacks.delete(p.childSessionId);
      const key = p.childSessionKey || (childKeys.get(p.childSessionId) ?? "");
      // As in OpenClaw, this names only the child.
      const ended = { childSessionKey: uniqueKey(key, p.childSessionId), reason: p.reason };
      await current.run({ call: p }, () => onSubagentEnded?.call(plugin, ended));
      childKeys.delete(p.childSessionId);
    },
    async onSessionDeleted({ sessionId }) {
      bootstrapped.delete(sessionId);
      for (const hook of sessionEndHooks) await hook({ sessionId, messageCount: 0, reason: "deleted" }, { agentId, sessionId });
    },
    callTool: (p) => current.run({ call: p }, () => tools.call(p, surroundings)),
    dispose: () => plugin.dispose?.(),
  };
}

const accepts = (info: Info, field: string): boolean => info.acceptedHostParams?.includes(field) ?? true;

function anchor(call: Call, place: Anchor): object {
  const { sessionId } = call;
  return {
    agentId,
    sessionId,
    sessionKey: keyOf(call),
    storePath: "",
    generation: sessionId,
    rawSeq: place.activeMessagePosition + 1,
    effectiveParentId: null,
    ...place,
  };
}

/** The host has left out the fields that the plugin does not accept, but for `neededHostParams`. */
function hostFields(call: Call, info: Info, surroundings: object): object {
  const { sessionId, runtimeSettings, runtimeContext, runtime } = call;
  const sessionKey = keyOf(call);
  const sessionTarget = call.sessionTarget && { agentId, sessionId, sessionKey };
  const model = runtimeSettings?.model.resolved;
  const settings = runtimeSettings && {
    diagnostics: { fallbackReason: null, degradedReason: null },
    ...runtimeSettings,
    model: { ...runtimeSettings.model, provider },
  };
  const context = runtimeContext && {
    ...{ ...surroundings, ...runtimeContext, sessionKey, sessionTarget, provider, model, modelId: model },
    llm: { complete: (request: CompleteRequest): Promise<object> => complete(runtime, request) },
    rewriteTranscriptEntries: ({ replacements }: { replacements: { entryId: string; message: Message }[] }): Promise<MaintainResult> =>
      runtime.rewriteTranscriptEntries({ replacements }),
  };
  const fields = Object.entries({ sessionKey, sessionTarget, runtimeSettings: settings, runtimeContext: context });
  return { sessionId, ...Object.fromEntries(fields.filter(([field, value]) => value && accepts(info, field))) };
}
