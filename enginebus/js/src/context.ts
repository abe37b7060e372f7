// A call's messages travel by reference, and so does most of an assemble result.
import type { AssembleResult, Entry, Message, Source } from "./contract.ts";
import type { Ask } from "./runtime.ts";

const maxSessions = 16 << 10;
const maxCharacters = 64 << 20;

export interface ContextHead {
  id: string;
  length: number;
  tail?: Entry[];
}

/** An entry whose message is kept as JSON, so that no engine can change it. */
export type Frozen = Omit<Entry, "message"> & { json: string };

interface Cached {
  id: string;
  entries: Frozen[];
  characters: number;
}

/** Remembers each session's context. The one last used stays, however large it is. */
export class ContextCache {
  readonly #sessions = new Map<string, Cached>();
  #characters = 0;

  async resolve(sessionId: string, head: ContextHead, ask: Ask): Promise<Frozen[]> {
    const earlier = this.forget(sessionId); // so that only this call adds to it
    const cached = earlier?.id === head.id ? earlier : { id: head.id, entries: [], characters: 0 };
    const tail = head.tail ?? [];
    while (cached.entries.length < head.length) {
      const inTail = cached.entries.length - (head.length - tail.length);
      const page = inTail >= 0 ? tail.slice(inTail) : (await ask<{ entries: Entry[] }>("context", { from: cached.entries.length })).entries;
      if (page.length === 0) throw new Error("the host sent an empty page");
      for (const { message, ...entry } of page) {
        const json = JSON.stringify(message);
        cached.entries.push({ ...entry, tokens: entry.tokens ?? 0, json });
        cached.characters += json.length;
      }
    }
    this.#keep(sessionId, cached);
    return cached.entries.slice(0, head.length);
  }

  forget(sessionId: string): Cached | undefined {
    const cached = this.#sessions.get(sessionId);
    this.#sessions.delete(sessionId);
    this.#characters -= cached?.characters ?? 0;
    return cached;
  }

  #keep(sessionId: string, cached: Cached): void {
    this.forget(sessionId);
    this.#sessions.set(sessionId, cached);
    this.#characters += cached.characters;
    for (const oldest of this.#sessions.keys()) {
      if (oldest === sessionId || (this.#characters <= maxCharacters && this.#sessions.size <= maxSessions)) break;
      this.forget(oldest);
    }
  }
}

export function thaw(context: Frozen[]): Entry[] {
  return context.map(({ json, ...entry }) => ({ ...entry, message: JSON.parse(json) as Message }));
}

type Run = { from: number; count: number } | { message: Message; sources?: Source[] };

/** Names the context's entries in a result by their places. One with no id is known by its text. */
export function planOf(messages: AssembleResult["messages"], context: Frozen[]): Run[] {
  if (!Array.isArray(messages)) throw new Error('assemble returned no "messages" array');
  const runs: Run[] = [];
  let places: Map<string, number> | undefined; // made only for a result that skips or reorders
  let next = 0;
  for (const { id, message, sources } of messages) {
    const json = JSON.stringify(message);
    let at: number | undefined = next;
    if (context[next]?.json !== json || (id !== undefined && context[next]?.id !== id)) {
      places ??= new Map(context.flatMap((entry, i) => [[entry.id, i] as const, [entry.json, i] as const]));
      at = places.get(id ?? json);
    }
    const last = runs.at(-1);
    if (at === undefined || context[at]?.json !== json) {
      const from = sources ?? (at !== undefined && id !== undefined ? [{ first: id }] : undefined);
      runs.push({ message, ...(from && { sources: from }) });
      continue;
    }
    if (last && "count" in last && at === next) last.count++;
    else runs.push({ from: at, count: 1 });
    next = at + 1;
  }
  return runs;
}
