import { readFileSync } from "node:fs";
import { connect, type NodeConnectionOptions } from "@nats-io/transport-node";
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
  const connection = await connect({
    servers: urls.map((url) => url.host),
    name: id,
    ...(pass ? { user, pass } : user && { token: user }),
    ...(secure && { tls }),
    maxReconnectAttempts: -1,
    reconnectTimeWait: 250,
    ...extra,
    inboxPrefix,
  });
  return { connection, inboxPrefix };
}

function parse(address: string): URL {
  const text = address.includes("://") ? address.trim() : `nats://${address.trim()}`;
  if (!URL.canParse(text)) throw new TypeError("the bus URL must look like nats://id:secret@host:port"); // it may hold a secret
  return new URL(text);
}
