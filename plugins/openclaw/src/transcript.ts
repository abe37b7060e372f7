// Reads OpenClaw's transcript in pages, and finds what stands between its messages.
import type { RawEvent, Reader, Target } from "./host.ts";
import { noteOf } from "./messages.ts";

const pageBytes = 4 << 20;

/** The transcript is not what the cursor came from, and must be read from its start. */
export class StaleCursor extends Error {}

export async function* pages<Rows>(
  read: Reader<Rows>,
  target: Target,
  from: string | undefined,
): AsyncGenerator<Rows & { cursor: string }> {
  for (let cursor = from, maxBytes = pageBytes; ; ) {
    const page = await read({ ...target, cursor, maxBytes }).catch((cause: unknown) => {
      throw from === undefined ? cause : new StaleCursor("the cursor was refused", { cause });
    });
    if (page.kind === "missing") return;
    if (page.kind === "reset") throw new StaleCursor("the transcript has changed");
    if (page.kind !== "page") throw new Error("OpenClaw cannot read the transcript now");
    yield page;
    if (!page.hasMore) return;
    if (page.cursor === cursor && (page.requiredBytes ?? 0) <= maxBytes) throw new Error("the transcript's cursor does not advance");
    [cursor, maxBytes] = [page.cursor, page.requiredBytes ?? pageBytes];
  }
}

export const isBoundary = (event: RawEvent): boolean =>
  event.type === "reset" || event.type === "compaction" || noteOf(event) !== undefined;

/** Places each reset, compaction and note among the messages. */
export class Boundaries {
  readonly #before = new Map<string | undefined, RawEvent[]>();
  readonly #nextMessage = new Map<string, string>();
  /** The unbroken chain of rows since the last message. */
  #run: RawEvent[] = [];

  add(event: RawEvent): void {
    if (!event.id) return;
    if (event.parentId !== this.#run.at(-1)?.id) this.#run = [];
    if (event.type !== "message") return void this.#run.push(event);
    for (const { id = "" } of this.#run) this.#nextMessage.set(id, event.id);
    if (this.#run.some(isBoundary)) this.#before.set(event.id, this.#run);
    this.#run = [];
  }

  /** Those just before a message, or with no id, after the last. Each `firstKeptEntryId` names a message. */
  before(messageId?: string): RawEvent[] {
    const run = messageId === undefined ? this.#run : this.#before.get(messageId);
    return (run ?? []).filter(isBoundary).map((event) => {
      const kept = event.firstKeptEntryId;
      return { ...event, firstKeptEntryId: kept && (this.#nextMessage.get(kept) ?? kept) };
    });
  }
}
