// Module hooks, which Node runs in a thread of its own.
import type { ResolveHook } from "node:module";

export const isOpenClaw = (id: string | symbol): id is string => typeof id === "string" && /^openclaw(\/|$)/.test(id);

/** Passes over any copy of OpenClaw in the plugin's folder, whose helpers know nothing of our sessions. */
export const resolve: ResolveHook = (specifier, context, next) =>
  next(isOpenClaw(specifier) ? new URL("./sdk.js", import.meta.url).href : specifier, context);
