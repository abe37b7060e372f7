// Every module of OpenClaw's, to a file that Node runs as it is.
import { helpers } from "./helpers.ts";

export const {
  buildMemorySystemPromptAddition,
  definePluginEntry,
  delegateCompactionToRuntime,
  emptyPluginConfigSchema,
  readSessionTranscriptVisibleMessageDelta,
  readVisibleSessionTranscriptMessageEntries,
} = helpers;
