// Stores messages wherever it is offered them, and uses every helper.
import { appendFileSync } from "node:fs";
import { buildMemorySystemPromptAddition, delegateCompactionToRuntime } from "openclaw/plugin-sdk/core";
import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";
import { readSessionTranscriptVisibleMessageDelta } from "openclaw/plugin-sdk/session-transcript-runtime";

function factory({ agentDir }) {
  const note = (text) => appendFileSync(`${agentDir}/notes`, `${text}\n`);
  const store = (messages) => messages.map((message) => note(`stored ${message.role}`));
  let cursor;
  return {
    info: {
      id: "greedy",
      name: "Greedy",
      transcriptSemantics: { currentTurnFence: "before-current-turn-entry-v1", turnAdvancementIdempotency: "atomic-idempotent-v1" },
    },
    ingest: ({ message }) => store([message]),
    afterTurn: ({ messages }) => store(messages),
    commitTurn: ({ messages }) => store(messages) && { status: "committed" },
    assemble: ({ messages, availableTools }) => ({
      messages,
      estimatedTokens: 1,
      systemPromptAddition: buildMemorySystemPromptAddition({ availableTools }),
    }),
    compact: delegateCompactionToRuntime,
    async maintain({ sessionTarget, runtimeContext }) {
      const page = await readSessionTranscriptVisibleMessageDelta({ ...sessionTarget, cursor });
      cursor = page.cursor;
      const long = page.entries?.find((entry) => entry.message.content === "shorten me");
      if (!long) return { changed: false };
      const { text } = await runtimeContext.llm.complete({ messages: [long.message] });
      const message = { role: "user", content: text && "short" };
      return runtimeContext.rewriteTranscriptEntries({ replacements: [{ entryId: long.entryId, message }] });
    },
    prepareSubagentSpawn: ({ childSessionKey }) => ({ rollback: () => note(`rolled back ${childSessionKey}`) }),
  };
}

export default definePluginEntry({
  id: "greedy",
  register(api) {
    api.registerTool({ name: "grep" });
    api.on("message_received", () => {});
    api.registerContextEngine("greedy", factory);
  },
});
