// OpenClaw supplies these modules to its plugins.
declare module "openclaw/plugin-sdk/core" {
  export const delegateCompactionToRuntime: import("./host.ts").Host["delegateCompaction"];
}

declare module "openclaw/plugin-sdk/session-transcript-runtime" {
  export const readSessionTranscriptVisibleMessageDelta: import("./host.ts").Host["readVisible"];
  export const readSessionTranscriptRawDelta: import("./host.ts").Host["readRaw"];
}
