import { readFileSync } from "node:fs";
import { AuthorizationError, connect, type NodeConnectionOptions, tokenAuthenticator } from "@nats-io/transport-node";
import { findOwnerToken } from "./owner.ts";
import type { Link } from "./wire.ts";

/** Connects to the bus, or fails at once. An open connection comes back by itself for ever. */
export async function dial(id: string, address: string | undefined, extra: NodeConnectionOptions | undefined): Promise<Link> {
  const { PIPELINE_BUS_URL, PIPELINE_BUS_CA, PIPELINE_BUS_TLS_NAME } = process.env;
  const urls = (address || PIPELINE_BUS_URL || "nats://127.0.0.1:4222").split(",").map(parse);
  const [user, pass] = [urls[0]?.username, urls[0]?.password].map((part) => decodeURIComponent(part ?? "") || undefined);
  const secure = PIPELINE_BUS_CA || PIPELINE_BUS_TLS_NAME || urls[0]?.protocol === "tls:";
  const tls = {
    ...(PIPELINE_BUS_CA && { ca: readFileSync(PIPELINE_BUS_CA, "utf8") }),
    ...(PIPELINE_BUS_TLS_NAME && { servername: PIPELINE_BUS_TLS_NAME }),
  };
  const inboxPrefix = `_INBOX.${id}`;
  const hasCredentials = user || pass || extra?.user || extra?.token || extra?.authenticator || extra?.reconnectToServer;
  const ownerTokens = (): string => urls.map((url) => findOwnerToken(url.host)?.token).join();
  const before = ownerTokens();
  const connection = await connect({
    servers: urls.map((url) => (!hasCredentials && !secure && findOwnerToken(url.host)?.address) || url.host),
    name: id,
    ...(pass ? { user, pass } : user && { token: user }),
    ...(!hasCredentials && asOwner()),
    ...(secure && { tls }),
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    ...extra,
    inboxPrefix,
  }).catch((error: unknown) => {
    const tooEarly = error instanceof AuthorizationError && ownerTokens() !== before;
    throw tooEarly ? new Error("the gateway has only just started") : error;
  });
  return { connection, inboxPrefix };
}

/** Offers the token in the data folder to that folder's gateway alone. It is read before each dial, since each start has its own. */
function asOwner(): NodeConnectionOptions {
  let token = "";
  return {
    reconnectToServer([next]) {
      const found = next && findOwnerToken(next.listen);
      token = found && found.address === next.listen ? found.token : ""; // a name may lead to another address
      return null;
    },
    authenticator: tokenAuthenticator(() => token),
  };
}

function parse(address: string): URL {
  const text = address.includes("://") ? address.trim() : `nats://${address.trim()}`;
  if (!URL.canParse(text)) throw new TypeError("the bus URL must look like nats://id:secret@host:port"); // it may hold a secret
  return new URL(text);
}
