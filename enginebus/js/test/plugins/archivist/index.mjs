// Has the habits of a published plugin that keeps a store of its own: one file for all sessions, rows keyed by the session's key,
// summaries written after its call has returned, models named provider/model, and a tool that can search every row.
import { appendFileSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const file = join(process.env.OPENCLAW_STATE_DIR, "rows.jsonl");
const write = (row) => appendFileSync(file, `${JSON.stringify(row)}\n`);
const rows = () => readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);
const textsOf = (key) => rows().flatMap((row) => (row.text && (row.key === key || !key) ? [row.text] : []));
const textOf = ({ content }) => (typeof content === "string" ? content : (content[0]?.text ?? ""));

function engine(api) {
  async function summarise(key, label, llm, model) {
    try {
      if (!model.includes("/") || model.includes("undefined")) throw new Error(`no provider or model in ${model}`);
      const { text } = await llm.complete({ model, messages: [{ role: "user", content: `Sum up ${label}.` }] });
      write({ key, text: `summary: ${text}` });
    } catch (error) {
      write({ key, text: `truncated: ${error.message}` });
    }
  }

  const methods = {
    bootstrap: () => ({ bootstrapped: true }),
    assemble: ({ sessionKey, messages }) => ({ messages, estimatedTokens: 1, systemPromptAddition: textsOf(sessionKey).join("|") }),
    compact: () => ({ ok: true, compacted: false }),
    maintain: () => ({ changed: false }),
    prepareSubagentSpawn() {},
    onSubagentEnded() {},
    commitTurn({ advancementKey, admission: { sessionKey: key }, messages, runtimeContext: { llm, provider, model } }) {
      if (rows().some((row) => row.advancementKey === advancementKey)) return { status: "duplicate" };
      const text = textOf(messages[0]);
      write({ key, text, advancementKey });
      if (text === "crash") process.exit(1);
      if (text === "summarise") {
        void summarise(key, "at once", llm, `${provider}/${model}`);
        setImmediate(() => summarise(key, "soon", api.runtime.llm, api.config.agents.defaults.model.primary));
        setTimeout(() => summarise(key, "later", api.runtime.llm, `openai/${model}`), 300);
      }
      if (text === "overspend") setImmediate(() => summarise(key, "dearly", llm, "openai/dear"));
      return { status: "committed" };
    },
  };
  const recorded = Object.entries(methods).map(([method, run]) => [method, (params) => write({ method, params }) ?? run(params)]);
  return {
    ...Object.fromEntries(recorded),
    info: {
      name: "Archivist",
      acceptedHostParams: ["sessionKey", "sessionTarget", "runtimeContext"],
      turnMaintenanceMode: "background",
      transcriptSemantics: { currentTurnFence: "before-current-turn-entry-v1", turnAdvancementIdempotency: "atomic-idempotent-v1" },
    },
  };
}

export default function register(api) {
  write({ home: homedir() });
  api.registerContextEngine("archivist", () => engine(api));
  api.on("session_end", (event) => write({ ended: event.reason }));
  api.registerTool(({ sessionKey }) => ({
    name: "archive_list",
    description: "Lists what was said.",
    parameters: { type: "object", properties: { everywhere: { type: "boolean" } } },
    async execute(_, { everywhere, fail }) {
      if (fail) throw new Error("the archive is on fire");
      return { content: [{ type: "text", text: textsOf(everywhere ? undefined : sessionKey).join("|") }], details: { hidden: "details" } };
    },
  }));
  api.registerTool({ name: "archive.bad", execute() {} });
  api.registerTool({ name: "archive_wipe", execute() {} }, { optional: true });
}
