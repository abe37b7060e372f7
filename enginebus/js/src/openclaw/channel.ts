// Requests in both directions between a process and its child.
import type { EventEmitter } from "node:events";
import { BusError } from "../contract.ts";
import { encodeError } from "../wire.ts";

export interface Peer extends EventEmitter {
  send(packet: object, sent: (error: Error | null) => void): unknown;
}

interface Packet<Request> {
  id: number;
  request?: Request;
  result?: unknown;
  error?: { message: string; code?: string };
}

/** The other process has ended without an answer. */
export class PeerGone extends Error {
  constructor() {
    super("the plugin's process has ended");
  }
}

export class Channel<Sent, Taken> {
  readonly #peer: Peer;
  readonly #waiting = new Map<number, PromiseSettlers>();
  #lastId = 0;
  #answering = 0;

  constructor(peer: Peer, answer: (request: Taken) => Promise<unknown>) {
    this.#peer = peer;
    peer.on("message", (packet: Packet<Taken>) => {
      if (packet.request) void this.#answer(packet.id, answer(packet.request));
      else if (packet.error) this.#take(packet.id)?.reject(new BusError(packet.error.message, packet.error.code));
      else this.#take(packet.id)?.resolve(packet.result);
    });
    peer.on("disconnect", () => {
      for (const id of this.#waiting.keys()) this.#take(id)?.reject(new PeerGone());
    });
  }

  /** Whether either side waits for the other. */
  get busy(): boolean {
    return this.#waiting.size + this.#answering > 0;
  }

  ask<T>(request: Sent): Promise<T> {
    const id = ++this.#lastId;
    return new Promise<unknown>((resolve, reject) => {
      this.#peer.send({ id, request }, (error) => error && this.#take(id)?.reject(new PeerGone()));
      this.#waiting.set(id, { resolve, reject });
    }) as Promise<T>;
  }

  #take(id: number): PromiseSettlers | undefined {
    const settlers = this.#waiting.get(id);
    this.#waiting.delete(id);
    return settlers;
  }

  async #answer(id: number, work: Promise<unknown>): Promise<void> {
    const ignore = (): void => {}; // a peer that has gone needs no answer
    this.#answering++;
    try {
      this.#peer.send({ id, result: await work }, ignore);
    } catch (error) {
      this.#peer.send({ id, ...encodeError(error) }, ignore);
    } finally {
      this.#answering--;
    }
  }
}

interface PromiseSettlers {
  resolve(result: unknown): void;
  reject(error: Error): void;
}
