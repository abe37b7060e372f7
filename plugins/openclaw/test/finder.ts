// An engine with one tool.
import { durableTurns, type Engine, serve, textOf } from "../../../enginebus/js/src/index.ts";
import { type Gateway, until } from "../../../internal/test/testjs/gateway.ts";

const finder: Engine = {
  info: { id: "finder", name: "Finder", transcriptSemantics: durableTurns, tools: [{ name: "find", description: "Finds a word." }] },
  ingest() {},
  assemble: ({ messages, availableTools }) => ({ messages, estimatedTokens: 1, systemPromptAddition: `Has: ${availableTools}` }),
  compact: () => ({ ok: true, compacted: false }),
  commitTurn: () => ({ status: "committed" }),
  callTool({ messages, arguments: { word } }) {
    const text = messages.map((entry) => textOf(entry.message)).find((text) => text.includes(String(word)));
    return { content: [{ type: "text", text: text ?? "Nothing was found." }], isError: !text };
  },
};

/** Serves and selects the engine, and returns what stops it. */
export async function selectFinder(gateway: Gateway): Promise<() => Promise<void>> {
  const stop = new AbortController();
  const served = serve(finder, { url: gateway.busUrl, signal: stop.signal, logger: { info() {}, warn() {} } });
  await until("the engine", async () => (await gateway.send("GET", "/api/v1/plugins")).includes('"finder"'));
  await gateway.send("PUT", "/api/v1/slots/contextEngine", { id: "finder" });
  return () => {
    stop.abort();
    return served;
  };
}
