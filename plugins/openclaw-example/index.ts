// An OpenClaw plugin that knows nothing of Turnpipe. It tells the model how many turns a session has had.
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { delegateCompactionToRuntime } from "openclaw/plugin-sdk/core";

interface Message {
  role: string;
}

interface Api {
  registerContextEngine(id: string, factory: (context: { agentDir: string }) => object): void;
}

const tokensOf = (messages: Message[]): number => Math.ceil(JSON.stringify(messages).length / 4);
const fileName = (text: string): string => Buffer.from(text).toString("base64url");

/** The latest whole turns that fit. */
function latest(messages: Message[], budget: number): Message[] {
  let first = messages.length;
  for (let i = first - 1, used = 0; i >= 0; i--) {
    used += tokensOf(messages.slice(i, i + 1));
    if (used > budget) break;
    if (i === 0 || messages[i]?.role === "user") first = i;
  }
  return messages.slice(first);
}

export default function register(api: Api): void {
  api.registerContextEngine("example", ({ agentDir }) => {
    /** A session's folder has a file for each turn. Making it is the commit, which can happen only once. */
    function folderOf(sessionId: string): string {
      const folder = join(agentDir, "example", fileName(sessionId));
      mkdirSync(folder, { recursive: true });
      return folder;
    }

    return {
      info: {
        id: "example",
        name: "Example",
        transcriptSemantics: { currentTurnFence: "before-current-turn-entry-v1", turnAdvancementIdempotency: "atomic-idempotent-v1" },
      },
      ingest: async () => ({ ingested: false }),
      async assemble({ sessionId, messages, tokenBudget = Infinity }: { sessionId: string; messages: Message[]; tokenBudget?: number }) {
        const kept = latest(messages, tokenBudget - 16);
        const systemPromptAddition = `Turns so far: ${readdirSync(folderOf(sessionId)).length}.`;
        return { messages: kept, estimatedTokens: tokensOf(kept), systemPromptAddition };
      },
      async commitTurn({ sessionId, advancementKey }: { sessionId: string; advancementKey: string }) {
        try {
          writeFileSync(join(folderOf(sessionId), fileName(advancementKey)), "", { flag: "wx" });
          return { status: "committed" };
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code === "EEXIST") return { status: "duplicate" };
          throw error;
        }
      },
      compact: delegateCompactionToRuntime,
    };
  });
}
