// What OpenAI's two APIs have in common: keys, errors and names.
import type { IncomingHttpHeaders } from "node:http";
import { demand, type Refusal, strayField } from "./api.ts";

export function errorBody({ message, code }: Refusal): object {
  return { error: { message, type: "invalid_request_error", param: null, code } };
}

export function checkKey(headers: IncomingHttpHeaders, key: string): void {
  demand(headers.authorization === `Bearer ${key}`, "Incorrect API key provided.", "invalid_api_key", 401);
}

/** `path` is empty, or ends with a dot. */
export function checkFields(path: string, value: object, names: string): void {
  const stray = strayField(value, names);
  demand(!stray, `Unknown parameter: '${path}${stray}'.`, "unknown_parameter");
}

export function checkName(path: string, name: string | undefined): void {
  demand(
    /^[\w-]{1,64}$/.test(name ?? ""),
    `Invalid '${path}': '${name}' does not match the pattern '^[a-zA-Z0-9_-]{1,64}$'.`,
    "invalid_value",
  );
}
