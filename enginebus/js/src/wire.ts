// Answers, and messages in parts.
import { randomUUID } from "node:crypto";
import { createInbox, headers, type Msg, type NatsConnection } from "@nats-io/transport-node";
import { BusError } from "./contract.ts";

const partBytes = 512 << 10;
const maxResponseBytes = 256 << 20;

/** A connection, with the prefix that its plugin's inboxes must have. */
export interface Link {
  connection: NatsConnection;
  inboxPrefix: string;
}

export function encodeError(cause: unknown): { error: { code?: string; message: string } } {
  // An engine may have wrapped a runtime's error, whose code says whose fault it was.
  const named = [cause, cause instanceof Error ? cause.cause : undefined].find((error) => error instanceof BusError);
  return { error: { code: named?.code, message: (cause instanceof Error ? cause.message : String(cause)) || "an error with no message" } };
}

export function decodeAnswer<T>(text: string): T {
  const answer = JSON.parse(text) as { result: T; error?: { code?: string; message: string } };
  if (answer.error) throw new BusError(answer.error.message, answer.error.code);
  return answer.result;
}

export async function send({ connection }: Link, subject: string, text: string, reply?: string): Promise<void> {
  const data = Buffer.from(text);
  if (data.length <= partBytes) return connection.publish(subject, data, { reply });
  const id = randomUUID();
  for (let start = 0; start < data.length; start += partBytes) {
    const part = headers();
    part.set("Pipeline-Parts", id);
    if (start + partBytes < data.length) part.set("Pipeline-More", "1");
    connection.publish(subject, data.subarray(start, start + partBytes), { reply, headers: part });
    await connection.flush();
  }
}

/** Makes a request whose response may come in parts. */
export async function request<T>(link: Link, subject: string, body: unknown, signal: AbortSignal): Promise<T> {
  signal.throwIfAborted();
  const inbox = link.connection.subscribe(createInbox(link.inboxPrefix));
  const stop = (): void => inbox.unsubscribe();
  signal.addEventListener("abort", stop);
  try {
    await send(link, subject, JSON.stringify(body), inbox.getSubject());
    return decodeAnswer<T>(await join(inbox, signal));
  } finally {
    signal.removeEventListener("abort", stop);
    stop();
  }
}

async function join(inbox: AsyncIterable<Msg>, signal: AbortSignal): Promise<string> {
  const parts: Uint8Array[] = [];
  let bytes = 0;
  for await (const part of inbox) {
    if (part.headers?.code === 503) throw new BusError("the runtime's host is gone", "lease_ended");
    bytes += part.data.length;
    if (bytes > maxResponseBytes) throw new BusError(`the response is larger than the limit of ${maxResponseBytes} bytes`);
    parts.push(part.data);
    if (!part.headers?.has("Pipeline-More")) return Buffer.concat(parts).toString();
  }
  signal.throwIfAborted();
  throw new BusError("the connection to the bus is closed");
}
