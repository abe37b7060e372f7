import { join } from "node:path";
import { Backlog } from "./backlog.ts";
import { type Gateway, Refusal, sessionPath } from "./gateway.ts";

export interface Spawn {
  parentSessionKey: string;
  childSessionKey: string;
  contextMode?: "isolated" | "fork";
  ttlMs?: number;
}

export interface End {
  sessionKey: string;
  /** Absent for a rollback. */
  reason?: string;
}

/** The gateway says so of a child that it has ended itself, or has never had. Any other failure may pass. */
function ignoreSettled(error: unknown): undefined {
  if (error instanceof Refusal && [404, 409, 410].includes(error.status)) return undefined;
  throw error;
}

/** OpenClaw has no hook for a child's start, so the child's first use is taken for it. */
export class Subagents {
  /** Those that the gateway has not recorded. OpenClaw reports each only once. */
  readonly ends: Backlog<End>;
  readonly #gateway: Gateway;
  /** The route of each child that has not started. */
  readonly #prepared: Backlog<{ sessionKey: string; route: string }>;

  constructor(gateway: Gateway, stateFolder: string) {
    this.#gateway = gateway;
    this.#prepared = new Backlog(join(stateFolder, "prepared"));
    this.ends = new Backlog(join(stateFolder, "ended"));
  }

  async prepare({ parentSessionKey, childSessionKey, contextMode, ttlMs }: Spawn): Promise<void> {
    const route = `${sessionPath(parentSessionKey)}/subagents`;
    const { id } = await this.#gateway.send<{ id: string }>(route, { childSessionKey, contextMode, ttlMs });
    this.#prepared.add({ sessionKey: childSessionKey, route: `${route}/${id}` });
  }

  /** Starts or rolls back a child that is only prepared. */
  async settle(childKey: string, step: "start" | "rollback"): Promise<void> {
    const prepared = this.#prepared.get(childKey);
    if (!prepared) return;
    await this.#gateway.send(`${prepared.route}/${step}`, {}).catch(ignoreSettled);
    this.#prepared.remove(childKey);
  }

  async end({ sessionKey, reason }: End): Promise<void> {
    await this.settle(sessionKey, "rollback");
    if (reason) await this.#endStarted(sessionKey, reason).catch(ignoreSettled);
    this.ends.remove(sessionKey);
  }

  async #endStarted(childKey: string, reason: string): Promise<void> {
    const { parentKey, sessionId } = await this.#gateway.send<{ parentKey?: string; sessionId: string }>(sessionPath(childKey));
    if (!parentKey) return;
    await this.#gateway.send(`${sessionPath(parentKey)}/subagents/${sessionId}/end`, {
      reason: reason === "completed" ? reason : "released",
    });
  }
}
