// Keeps one session on the gateway equal to its transcript in OpenClaw.
import { type Gateway, Refusal, sessionPath } from "./gateway.ts";
import type { Host, Message, RawEvent, Target } from "./host.ts";
import { noteOf, outbound, stampOf, unreadable } from "./messages.ts";
import { bytesOf, shrink } from "./shrink.ts";
import { Boundaries, isBoundary, pages, StaleCursor } from "./transcript.ts";

interface Entry {
  id: string;
  parentId: string;
  message: Message;
}

/** How far the gateway is known to have the transcript. Losing it costs one more reading, since the gateway knows entries by id. */
export interface Place {
  sessionId: string;
  raw?: string;
  visible?: string;
  leaf: string;
  /** Of the latest messages. */
  stamps: string[];
}

/** Bounds `stamps`, and the tail that a reset can keep. */
const maxRecent = 64;

/**
 * Sends what follows `from`, and returns the new place. With `exact`, the session also ends where the transcript
 * does. Only a turn asks for that: any other reader may be overtaken by one.
 */
export async function mirror(host: Host, gateway: Gateway, target: Target, from: Place | undefined, exact: boolean): Promise<Place> {
  if (from?.sessionId === target.sessionId) {
    try {
      return await new Pass(host, gateway, target, { ...from }).run(exact);
    } catch (error) {
      if (!(error instanceof StaleCursor || (error instanceof Refusal && error.code === "unknown_entry"))) throw error;
    }
  }
  return new Pass(host, gateway, target, { sessionId: target.sessionId, leaf: "", stamps: [] }).run(exact);
}

class Pass {
  readonly #host: Host;
  readonly #gateway: Gateway;
  readonly #target: Target;
  readonly #place: Place;
  #unsent: Entry[] = [];
  #recent: Entry[] = [];
  #compaction: RawEvent | undefined;

  constructor(host: Host, gateway: Gateway, target: Target, place: Place) {
    this.#host = host;
    this.#gateway = gateway;
    this.#target = target;
    this.#place = place;
  }

  async run(exact: boolean): Promise<Place> {
    const boundaries = await this.#readBoundaries();
    for await (const page of pages(this.#host.readVisible, this.#target, this.#place.visible)) {
      if (this.#unsent.length > 0) await this.#send(false);
      for (const { entryId, message } of page.entries) {
        this.#cross(boundaries.before(entryId));
        this.#add(entryId, message);
      }
      this.#place.visible = page.cursor;
    }
    this.#cross(boundaries.before());
    if (exact || this.#unsent.length > 0) await this.#send(exact);
    await this.#sendSummary();
    return this.#place;
  }

  /** A boundary has its place among messages that may have been read, so a new one sends the reading back to the start. */
  async #readBoundaries(): Promise<Boundaries> {
    const boundaries = new Boundaries();
    const from = this.#place.raw;
    for await (const page of pages(this.#host.readRaw, this.#target, from)) {
      for (const { event } of page.events) {
        if (from !== undefined && isBoundary(event)) throw new StaleCursor("the transcript has a new boundary");
        boundaries.add(event);
      }
      this.#place.raw = page.cursor;
    }
    return boundaries;
  }

  #add(id: string, message: Message): void {
    const entry = { id, parentId: this.#place.leaf, message: outbound(message) };
    this.#unsent.push(entry);
    this.#recent = [...this.#recent.slice(1 - maxRecent), entry];
    this.#place.stamps = [...this.#place.stamps.slice(1 - maxRecent), stampOf(message)];
    this.#place.leaf = id;
  }

  #cross(boundaries: RawEvent[]): void {
    for (const boundary of boundaries) {
      const note = noteOf(boundary);
      if (note) this.#add(boundary.id ?? "", note);
      else this.#compaction = boundary.type === "compaction" ? boundary : undefined;
      if (boundary.type === "reset") this.#reset(boundary);
    }
  }

  /** An entry has one parent, so the words that a reset keeps begin the new branch as copies. */
  #reset({ id: resetId, firstKeptEntryId }: RawEvent): void {
    const original = (id: string): string => id.replace(/@.*/, "");
    const first = this.#recent.findIndex(({ id }) => original(id) === firstKeptEntryId);
    const kept = first < 0 ? [] : this.#recent.slice(first);
    this.#recent = [];
    this.#place.leaf = "";
    for (const { id, message } of kept) {
      const content = Array.isArray(message.content) ? message.content.filter((block) => block.type !== "toolCall") : message.content;
      if (["user", "assistant"].includes(message.role) && content?.length) this.#add(`${original(id)}@${resetId}`, { ...message, content });
    }
  }

  async #send(exact: boolean): Promise<void> {
    await this.#sendAll(this.#unsent.splice(0), exact ? this.#place.leaf : undefined);
  }

  /** Halves a request that is refused for what it holds. A message that is refused alone would hold up all after it, so less of it goes. */
  async #sendAll(entries: Entry[], leafId: string | undefined): Promise<void> {
    const path = `${sessionPath(this.#target.sessionKey)}/entries`;
    try {
      await this.#gateway.send(path, { entries, leafId });
    } catch (error) {
      const [first] = entries;
      if (!first || !(error instanceof Refusal) || !(error.status === 413 || error.param?.startsWith("entries"))) throw error;
      if (entries.length > 1) {
        const half = entries.length >> 1;
        await this.#sendAll(entries.slice(0, half), undefined);
        return this.#sendAll(entries.slice(half), leafId);
      }
      const bytes = bytesOf(first.message);
      const smaller = error.status === 413 ? shrink(first.message, bytes >> 1) : first.message;
      if (bytesOf(smaller) <= bytes >> 1) {
        this.#host.warn(`the entry ${first.id} is cut to half its size: ${error.message}`);
        return this.#sendAll([{ ...first, message: smaller }], leafId);
      }
      await this.#gateway.send(path, { entries: [{ ...first, message: unreadable }], leafId });
      this.#host.warn(`the entry ${first.id} is copied as a marker: ${error.message}`);
    }
  }

  /** The gateway has every message, so a summary that it will not take only leaves it one to write. */
  async #sendSummary(): Promise<void> {
    const { summary, firstKeptEntryId } = this.#compaction ?? {};
    if (!summary || !firstKeptEntryId) return;
    try {
      await this.#gateway.send(`${sessionPath(this.#target.sessionKey)}/compact`, { written: { summary, firstKeptEntryId } });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#host.warn(`OpenClaw's own summary was not taken: ${error.message}`);
    }
  }
}
