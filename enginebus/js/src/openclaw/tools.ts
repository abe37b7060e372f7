// The tools that a plugin registers, as its engine's.
import type { Block, CallToolParams, CallToolResult, Tool } from "../contract.ts";
import { agentId, defaultModel, keyOf, provider } from "./names.ts";

interface OpenClawTool {
  name: string;
  description?: string;
  parameters?: { type?: string };
  prepareArguments?(given: object): object;
  execute(toolCallId: string, params: object, signal: AbortSignal): Promise<Outcome> | Outcome;
}

type Outcome = { content?: Block[]; isError?: boolean } | undefined;
type Factory = (context: object) => OpenClawTool | OpenClawTool[] | null | undefined;

/** The gateway would refuse the whole engine for one such tool. */
function faultOf(tool: OpenClawTool): string | undefined {
  if (typeof tool.execute !== "function") return "it has no execute function";
  if (!/^[\w-]{1,64}$/.test(tool.name ?? "")) return "a name must have 1 to 64 letters, digits, hyphens and underscores";
  if (tool.parameters && tool.parameters.type !== "object") return 'its parameters need the type "object"';
  return undefined;
}

function toolsOf(factory: Factory, surroundings: object, session: { sessionId: string; sessionKey: string }, model = defaultModel) {
  const activeModel = { provider, modelId: model, modelRef: `${provider}/${model}` };
  return [factory({ ...surroundings, ...session, agentId, activeModel, assertInvocationCurrent(): void {} }) ?? []].flat();
}

export class Tools {
  readonly declared: Tool[] = [];
  readonly #registered: { factory: Factory; optional: boolean }[] = [];
  readonly #factories = new Map<string, Factory>();

  register(given: OpenClawTool | Factory | { create: Factory }, options?: { optional?: boolean }): void {
    const factory = typeof given === "function" ? given : "create" in given ? given.create : () => given;
    this.#registered.push({ factory, optional: options?.optional ?? false });
  }

  /** An engine has one list of tools, so each factory is asked for those of a session that is nobody's. Returns warnings. */
  declare(surroundings: object): string[] {
    const warnings: string[] = [];
    for (const { factory, optional } of this.#registered) {
      try {
        for (const tool of toolsOf(factory, surroundings, { sessionId: "none", sessionKey: "none" })) {
          const { name, description, parameters } = tool;
          const fault = optional ? "it is optional" : this.#factories.has(name) ? "its name is taken" : faultOf(tool);
          if (fault) {
            warnings.push(`the tool ${name} is not offered: ${fault}`);
            continue;
          }
          this.#factories.set(name, factory);
          this.declared.push({ name, description, parameters });
        }
      } catch (error) {
        warnings.push(`a tool is not offered, since its factory has failed: ${error}`);
      }
    }
    return warnings;
  }

  /** A tool learns its session from its factory, so it is made anew for each call. */
  async call(p: CallToolParams, surroundings: object): Promise<CallToolResult> {
    const factory = this.#factories.get(p.name);
    const session = { sessionId: p.sessionId, sessionKey: keyOf(p) };
    const tool = factory && toolsOf(factory, surroundings, session, p.runtimeSettings?.model.resolved).find(({ name }) => name === p.name);
    if (!tool) throw new Error(`this session has no tool ${p.name}`);
    const outcome = await tool.execute(p.toolCallId, tool.prepareArguments?.(p.arguments) ?? p.arguments, p.abortSignal);
    // A result's details are for OpenClaw's interface, and no model gets them there.
    const content = (outcome?.content ?? []).filter((block) => block.type === "text" || block.type === "image");
    return { content, isError: outcome?.isError === true };
  }
}
