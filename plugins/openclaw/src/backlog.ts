import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** What the gateway has yet to be told, with one item at most for a session. Each is a small file, so it outlives the process. */
export class Backlog<Item extends { sessionKey: string }> {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  add(item: Item): void {
    const path = this.#pathOf(item.sessionKey);
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${path}.new`, JSON.stringify(item));
    renameSync(`${path}.new`, path);
  }

  get(sessionKey: string): Item | undefined {
    return this.#read(this.#pathOf(sessionKey));
  }

  remove(sessionKey: string): void {
    rmSync(this.#pathOf(sessionKey), { force: true });
  }

  *[Symbol.iterator](): Generator<Item> {
    for (const name of existsSync(this.#folder) ? readdirSync(this.#folder) : []) {
      const item = name.endsWith(".json") && this.#read(join(this.#folder, name));
      if (item) yield item;
    }
  }

  #read(path: string): Item | undefined {
    try {
      return JSON.parse(readFileSync(path, "utf8")) as Item;
    } catch {
      return undefined; // there is none, or a power cut tore it
    }
  }

  #pathOf(sessionKey: string): string {
    return join(this.#folder, `${createHash("sha256").update(sessionKey).digest("hex")}.json`);
  }
}
