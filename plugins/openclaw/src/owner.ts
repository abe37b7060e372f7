// A gateway with no token configured admits only its own user. Where the system cannot say who that is, the proof is a token in its data folder.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request as http, type IncomingMessage } from "node:http";
import { request as https } from "node:https";
import { homedir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";

interface OwnerToken {
  token: string;
  address: string;
  pid: number;
  needed: boolean;
}

export interface Call {
  method: string;
  headers: Record<string, string>;
  body: string | null;
  signal: AbortSignal;
}

function dataFolder(): string {
  const given = process.env.PIPELINE_DATA?.trim();
  if (given) return given.startsWith("~/") ? join(homedir(), given.slice(2)) : given;
  return join(process.env.XDG_STATE_HOME || process.env.LOCALAPPDATA || join(homedir(), ".local/state"), "turnpipe");
}

/** Returns the token that the data folder's gateway needs, if that is running and listens at the URL. */
export function findOwnerToken(url: URL): OwnerToken | undefined {
  try {
    const found = JSON.parse(readFileSync(join(dataFolder(), "tokens/http.json"), "utf8")) as OwnerToken;
    process.kill(found.pid, 0); // throws for a gateway that was killed
    return found.needed && [found.address, found.address.replace(/.*:/, "localhost:")].includes(url.host) ? found : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The token ends with the gateway's listener, so it is safe on a new connection to that address. `fetch` might use a
 * proxy, or an older connection to whoever had the port before.
 */
export async function sendAsOwner(owner: OwnerToken, url: URL, { method, headers, body, signal }: Call): Promise<Response> {
  const target = `${url.protocol}//${owner.address}${url.pathname}${url.search}`;
  const options = { method, signal, agent: false, headers: { ...headers, host: url.host, authorization: `Bearer ${owner.token}` } };
  const request = (url.protocol === "https:" ? https : http)(target, options).end(body);
  const [response] = (await once(request, "response")) as [IncomingMessage];
  return new Response((await buffer(response)).toString(), { status: response.statusCode ?? 502 });
}
