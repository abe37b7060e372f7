// What OpenAI's two APIs have in common: keys, errors and names.
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { demand, type Refusal, sendJson, strayField } from "./api.ts";

export function refuse(response: ServerResponse, { message, code, status }: Refusal): void {
  sendJson(response, { error: { message, type: "invalid_request_error", param: null, code } }, status);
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
