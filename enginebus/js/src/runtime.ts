import type { LaterRuntime, Page, Runtime } from "./contract.ts";

/** Sends one of the protocol's requests to a call's host. */
export type Ask = <T>(operation: string, body: unknown) => Promise<T>;

/** `askAt` sends requests to another subject than the call's. */
export function runtimeOver(ask: Ask, askAt: (host: string) => Ask): Runtime {
  return {
    async readTranscript(request = {}) {
      const page = await ask<Page>("transcript", request);
      return { ...page, entries: (page.entries ?? []).map((entry) => ({ ...entry, tokens: entry.tokens ?? 0 })) };
    },
    rewriteTranscriptEntries: (request) => ask("rewrite", request),
    // Engines pass their whole call on, of which only these are the request.
    delegateCompaction: ({ tokenBudget, currentTokenCount, compactionTarget, force, customInstructions, written }) =>
      ask("compact", { tokenBudget, currentTokenCount, compactionTarget, force, customInstructions, written }),
    complete: (request) => ask("complete", request),
    searchMemory: (query) => ask("memory", query),
    claimTurn: ({ advancementKey }) => ask("claim", { advancementKey }),
    later: async (): Promise<LaterRuntime> => runtimeOver(askAt((await ask<{ host: string }>("later", {})).host), askAt),
  };
}
