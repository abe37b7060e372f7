// What a plugin is told that sessions and models are called.
import type { Call } from "../contract.ts";

export const agentId = "main";

/**
 * In OpenClaw a key is one user's, so plugins keep their state by it. Here it can name another session once this one is
 * deleted. The id goes last and with no colon, so the key still has the segments that plugins match their patterns against.
 */
export const uniqueKey = (key: string, sessionId: string): string => `${key}@${sessionId}`;

export const keyOf = (call: Call): string => uniqueKey(call.sessionKey ?? "", call.firstSessionId);

/** OpenClaw calls a model `provider/model`. To a plugin the gateway is the provider of all. */
export const provider = "turnpipe";

/** Stands for the gateway's own choice, which is not known when the plugin reads its configuration. */
export const defaultModel = "default";

/** Returns the name to ask the gateway for, if any. The gateway itself passes over the name of another provider. */
export function modelOf(reference: string | undefined): string | undefined {
  const name = reference?.startsWith(`${provider}/`) ? reference.slice(provider.length + 1) : reference;
  return name === defaultModel ? undefined : name;
}
