import { type Gateway, Refusal, sessionPath } from "./gateway.ts";

export interface Spawn {
  parentSessionKey: string;
  childSessionKey: string;
  contextMode?: "isolated" | "fork";
  ttlMs?: number;
}

const maxPrepared = 1024;

/** OpenClaw has no hook for a child's start, so the child's first use is taken for it. */
export class Subagents {
  readonly #gateway: Gateway;
  /** The route of each child that has not started, by its session key. */
  readonly #prepared = new Map<string, string>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  async prepare({ parentSessionKey, childSessionKey, contextMode, ttlMs }: Spawn): Promise<void> {
    const route = `${sessionPath(parentSessionKey)}/subagents`;
    const { id } = await this.#gateway.send<{ id: string }>(route, { childSessionKey, contextMode, ttlMs });
    this.#prepared.set(childSessionKey, `${route}/${id}`);
    if (this.#prepared.size > maxPrepared) this.#prepared.delete(this.#prepared.keys().next().value ?? "");
  }

  /** Starts or rolls back a child that is only prepared, and says whether this was one. */
  async settle(childKey: string, step: "start" | "rollback"): Promise<boolean> {
    const route = this.#prepared.get(childKey);
    if (!route) return false;
    await this.#gateway.send(`${route}/${step}`, {}).catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error; // a refusal means that the gateway has settled it itself
    });
    return this.#prepared.delete(childKey);
  }

  async end(childKey: string, reason: string): Promise<void> {
    if (await this.settle(childKey, "rollback")) return;
    const { parentKey, sessionId } = await this.#gateway.send<{ parentKey?: string; sessionId: string }>(sessionPath(childKey));
    if (!parentKey) return;
    await this.#gateway.send(`${sessionPath(parentKey)}/subagents/${sessionId}/end`, {
      reason: reason === "completed" ? reason : "released",
    });
  }
}
