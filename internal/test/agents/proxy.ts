// Stands between an agent and the gateway, and records what passes. An agent retries in silence, so only this sees every failure.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, request } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Exchange {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: unknown;
  status: number;
  replyType: string;
  reply: string;
  /** "left" says that the agent hung up, and "cut" that the gateway did. */
  state: "open" | "ended" | "left" | "cut";
}

const lastEvent = /^data: (\[DONE\]$|.*"type":"(message_stop|response\.completed)")/;

/** Says how an exchange failed, if it did. */
export function failureOf({ url, headers, status, replyType, reply, state }: Exchange): string | undefined {
  if (headers.upgrade && status === 426) return undefined;
  if (status >= 300) return `${url}: ${status} ${reply}`;
  const streamed = replyType.startsWith("text/event-stream");
  // A client may hang up as soon as it has read the last event.
  const whole = streamed ? lastEvent.test(reply.trimEnd().split("\n").at(-1) ?? "") : state === "ended";
  return whole ? undefined : `${url}: ${state} after ${JSON.stringify(reply.slice(-300))}`;
}

export class RecordingProxy {
  readonly exchanges: Exchange[] = [];
  readonly #gatewayUrl: string;

  constructor(gatewayUrl: string) {
    this.#gatewayUrl = gatewayUrl;
  }

  /** Returns the URL to use in place of the gateway's. */
  async listen(): Promise<string> {
    const server = createServer(async (incoming, response) => {
      const { url = "", method = "", headers } = incoming;
      const exchange: Exchange = { method, url, headers, body: null, status: 0, replyType: "", reply: "", state: "open" };
      this.exchanges.push(exchange);
      const close = (state: Exchange["state"]) => {
        if (exchange.state === "open") exchange.state = state;
      };
      const cut = () => {
        close("cut");
        response.destroy();
      };

      const onward = request(this.#gatewayUrl + url, { method, headers, agent: false }, (reply) => {
        exchange.status = reply.statusCode ?? 0;
        exchange.replyType = reply.headers["content-type"] ?? "";
        response.writeHead(exchange.status, reply.headers);
        reply.setEncoding("utf8");
        reply.on("data", (data) => (exchange.reply += data));
        reply.on("end", () => close("ended"));
        reply.on("error", cut);
        reply.pipe(response);
      });
      onward.on("error", cut);
      response.on("close", () => {
        close("left");
        onward.destroy();
      });
      try {
        const body = await text(incoming);
        exchange.body = JSON.parse(body || "null");
        onward.end(body);
      } catch {
        cut();
      }
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }
}
