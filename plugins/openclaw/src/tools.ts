// The tools of the gateway's engine, for OpenClaw's model. OpenClaw takes only the tool names that are in a plugin's manifest,
// and an engine's can be any. So the bridge has one tool that calls the others, and the system prompt lists those.
import type { Bridge } from "./bridge.ts";
import { type Gateway, Refusal, sessionPath } from "./gateway.ts";
import type { Block } from "./host.ts";

export const toolName = "turnpipe_context";

interface Tool {
  name: string;
  description?: string;
  parameters?: object;
}

export interface ToolContext {
  sessionId?: string;
  sessionKey?: string;
}

export async function listTools(gateway: Gateway, sessionKey: string): Promise<Tool[]> {
  try {
    return (await gateway.send<{ data: Tool[] }>(`${sessionPath(sessionKey)}/tools`)).data;
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return []; // a node that is not upgraded yet
    throw error;
  }
}

export function describeTools(tools: Tool[]): string {
  if (tools.length === 0) return "";
  const lines = tools.map(({ name, description = "", parameters }) => {
    return `- ${name}: ${description} Arguments: ${parameters ? JSON.stringify(parameters) : "none"}`;
  });
  return [`These context tools are called through ${toolName}, with the name as "tool" and its arguments as "arguments":`, ...lines].join(
    "\n",
  );
}

export function contextTool(bridge: () => Bridge, { sessionId, sessionKey = sessionId }: ToolContext): object {
  return {
    name: toolName,
    label: "Context",
    description:
      "Calls one of the context tools, which look things up in this conversation's past. The system prompt lists them, if there are any.",
    // The history names these tools where it has left something out, so the model must not have to search for them.
    catalogMode: "direct-only",
    parameters: {
      type: "object",
      required: ["tool"],
      properties: {
        tool: { type: "string", description: "The context tool's name." },
        arguments: { type: "object", additionalProperties: true, description: "Its arguments." },
      },
    },
    /** OpenClaw gives the model an error result for what this throws. */
    async execute(toolCallId: string, given: { tool: string; arguments?: object }, abort?: AbortSignal): Promise<object> {
      if (!sessionKey) throw new Error("this run has no session");
      const { gateway, config } = bridge();
      const signal = AbortSignal.any([AbortSignal.timeout(config.compactTimeoutMs), ...(abort ? [abort] : [])]);
      const request = { name: given.tool, arguments: given.arguments, toolCallId };
      const { content, isError } = await gateway.send<{ content: Block[]; isError?: boolean }>(
        `${sessionPath(sessionKey)}/tools`,
        request,
        signal,
      );
      if (isError) throw new Error(content.map((block) => block.text ?? "").join("\n"));
      return { content, details: {} };
    },
  };
}
