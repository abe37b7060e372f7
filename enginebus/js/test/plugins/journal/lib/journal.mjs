import { delegateCompactionToRuntime } from "openclaw/plugin-sdk/core";
import { fromMemory } from "./memory.cjs";

// This keeps an import from a bundler, and so from any other compiler too.
const importLate = Function("specifier", "return import(specifier)");

export class Journal {
  info = {
    id: "journal",
    name: "Journal",
    transcriptSemantics: { currentTurnFence: "before-current-turn-entry-v1", turnAdvancementIdempotency: "atomic-idempotent-v1" },
  };
  #keys = new Set();
  #digests = new Map();
  #config;
  #llm;

  constructor(config, llm) {
    this.#config = config;
    this.#llm = llm;
  }

  async ingest() {
    return { ingested: false };
  }

  async commitTurn({ advancementKey }) {
    return { status: this.#keys.size === this.#keys.add(advancementKey).size ? "duplicate" : "committed" };
  }

  async maintain({ sessionTarget }) {
    const { readVisibleSessionTranscriptMessageEntries } = await importLate("openclaw/plugin-sdk/session-transcript-runtime");
    const { length } = await readVisibleSessionTranscriptMessageEntries(sessionTarget);
    const { label, maxTokens } = this.#config.digest;
    const { text } = await this.#llm.complete({ messages: [{ role: "user", content: "Sum up." }], maxTokens, purpose: "digest" });
    this.#digests.set(sessionTarget.sessionId, text && `${label} of ${length}`);
    return { changed: false, bytesFreed: 0, rewrittenEntries: 0 };
  }

  async assemble({ sessionId, messages, availableTools }) {
    const systemPromptAddition = `${this.#config.heading}: ${this.#digests.get(sessionId)}${fromMemory(availableTools)}`;
    return { messages, estimatedTokens: 1, systemPromptAddition };
  }

  compact(params) {
    return delegateCompactionToRuntime(params);
  }
}
