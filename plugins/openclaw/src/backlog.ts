import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Target } from "./host.ts";

/** The sessions that the gateway may lack entries of. Each is one small file, so the list outlives the process. */
export class Backlog {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  add(target: Target): void {
    const path = this.#pathOf(target);
    mkdirSync(this.#folder, { recursive: true });
    writeFileSync(`${path}.new`, JSON.stringify(target));
    renameSync(`${path}.new`, path);
  }

  remove(target: Target): void {
    rmSync(this.#pathOf(target), { force: true });
  }

  *[Symbol.iterator](): Generator<Target> {
    for (const name of existsSync(this.#folder) ? readdirSync(this.#folder) : []) {
      try {
        if (name.endsWith(".json")) yield JSON.parse(readFileSync(join(this.#folder, name), "utf8")) as Target;
      } catch {
        // It has just been removed, or a power cut tore it. The session's next turn catches up anyway.
      }
    }
  }

  #pathOf({ sessionKey }: Target): string {
    return join(this.#folder, `${createHash("sha256").update(sessionKey).digest("hex")}.json`);
  }
}
