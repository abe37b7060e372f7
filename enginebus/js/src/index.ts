export { type Check, failedChecks } from "./check.ts";
export * from "./contract.ts";
export { clip, excerpt, quote } from "./excerpt.ts";
export { repair, validate } from "./repair.ts";
export { type Options, serve, serveMemory } from "./serve.ts";
export { canCut, readAll, recent, textOf, totalTokens } from "./transcript.ts";
