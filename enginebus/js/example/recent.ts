// An engine that sends the latest messages that fit, and leaves compaction to the gateway.
import { durableTurns, recent, serve, totalTokens } from "@turnpipe/enginebus";

// A real engine stores its keys with its data, in one write, and drops them with the session.
const committed = new Set<string>();

await serve({
  info: { id: "recent", name: "Recent messages", transcriptSemantics: durableTurns },
  ingest() {},
  assemble({ messages, tokenBudget }) {
    const kept = messages.slice(recent(messages, tokenBudget));
    return { messages: kept, estimatedTokens: totalTokens(kept) };
  },
  compact: (params) => params.runtime.delegateCompaction(params),
  commitTurn({ advancementKey }) {
    const status = committed.has(advancementKey) ? "duplicate" : "committed";
    committed.add(advancementKey);
    return { status };
  },
});
