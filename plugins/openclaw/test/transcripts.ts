// Stands in for OpenClaw's store of transcripts. scripts/openclaw-e2e tests against the real one.
import { newFolder } from "../../../internal/test/testjs/gateway.ts";
import { Bridge, type Config } from "../src/bridge.ts";
import type { Host, Message, RawEvent } from "../src/host.ts";

type Row = RawEvent & { id: string; message?: Message };

/** Small, so that every test turns pages. */
const pageRows = 3;

export class Transcripts {
  readonly sessions = new Map<string, Row[]>();
  readonly warnings: string[] = [];
  readonly folder = newFolder();
  delegated = 0;
  #ids = 0;

  rows(key: string): Row[] {
    return this.sessions.get(key) ?? (this.sessions.set(key, []).get(key) as Row[]);
  }

  append(key: string, row: Omit<Row, "id">): string {
    const id = `e${++this.#ids}`;
    this.rows(key).push({ ...row, id, parentId: this.rows(key).at(-1)?.id ?? null });
    return id;
  }

  say(key: string, role: string, text: string, more = {}): string {
    return this.append(key, { type: "message", message: { role, content: [{ type: "text", text }], timestamp: this.#ids, ...more } });
  }

  /** The messages since the last reset. */
  current(key: string): Row[] {
    const rows = this.rows(key);
    return rows.slice(rows.findLastIndex((row) => row.type === "reset") + 1).filter((row) => row.message);
  }

  /** A new bridge is OpenClaw after a restart. */
  bridge(config: Config): Bridge {
    const host: Host = {
      readRaw: async ({ sessionKey, cursor }) =>
        page(this.rows(sessionKey), cursor, (rows) => ({ events: rows.map((event) => ({ event })) })),
      readVisible: async ({ sessionKey, cursor }) =>
        page(
          this.rows(sessionKey).filter((row) => row.message),
          cursor,
          (rows) => ({ entries: rows.map((row) => ({ entryId: row.id, message: row.message as Message })) }),
        ),
      delegateCompaction: async () => ({ ok: true, compacted: ++this.delegated > 0 }),
      warn: (text) => this.warnings.push(text),
    };
    return new Bridge(host, config, this.folder);
  }
}

function page<T>(all: Row[], cursor: string | undefined, shape: (rows: Row[]) => T) {
  const from = all.findIndex((row) => row.id === cursor) + 1;
  if (cursor && from === 0) return { kind: "reset" as const };
  const rows = all.slice(from, from + pageRows);
  return { kind: "page" as const, cursor: rows.at(-1)?.id ?? cursor ?? "", hasMore: from + pageRows < all.length, ...shape(rows) };
}
