import { findOwnerToken, sendAsOwner } from "./owner.ts";

interface Problem {
  message?: string;
  code?: string;
  param?: string | null;
}

/** An answer of the gateway that another try would not change. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly status: number;
  readonly code: string | undefined;
  /** The member of the request that is at fault. */
  readonly param: string | undefined;

  constructor(message: string, status: number, error: Problem | undefined) {
    super(message);
    this.status = status;
    this.code = error?.code;
    this.param = error?.param ?? undefined;
  }
}

const charactersPerMs = 256;

export const sessionPath = (key: string): string => `sessions/${encodeURIComponent(key)}`;

/** A client of any number of nodes, which stays with one for as long as it answers. */
export class Gateway {
  readonly #urls: string[];
  readonly #headers: Record<string, string>;
  readonly #timeoutMs: number;
  #preferred = 0;

  constructor(urls: string[], token: string | undefined, timeoutMs: number) {
    this.#urls = urls.map((url) => url.replace(/\/+$/, ""));
    this.#headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    this.#timeoutMs = timeoutMs;
  }

  /** Sends a GET, or a POST if there is a body. Each node is tried once, unless `signal` sets one deadline for all. */
  async send<T>(path: string, body?: object, signal?: AbortSignal): Promise<T> {
    const first = this.#preferred;
    const text = body ? JSON.stringify(body) : null;
    // A request of many megabytes that was given up each time would hold up its session for good.
    const timeoutMs = this.#timeoutMs + Math.floor((text?.length ?? 0) / charactersPerMs);
    let failure: unknown;
    for (let i = 0; i < this.#urls.length && !signal?.aborted; i++) {
      const node = (first + i) % this.#urls.length;
      try {
        return await this.#sendTo(`${this.#urls[node]}/api/v1/${path}`, text, signal ?? AbortSignal.timeout(timeoutMs));
      } catch (error) {
        if (error instanceof Refusal) throw error;
        failure = error;
        this.#preferred = (node + 1) % this.#urls.length;
      }
    }
    throw failure ?? signal?.reason;
  }

  async #sendTo<T>(url: string, body: string | null, signal: AbortSignal): Promise<T> {
    const call = { method: body ? "POST" : "GET", body, headers: this.#headers, signal };
    const owner = this.#headers.authorization ? undefined : findOwnerToken(new URL(url));
    const response = await (owner ? sendAsOwner(owner, new URL(url), call) : fetch(url, { ...call, redirect: "error" }));
    if (response.ok) return (await response.json()) as T;
    const { error } = (await response.json().catch(() => ({}))) as { error?: Problem };
    const message = `the gateway answered ${response.status}: ${error?.message ?? response.statusText}`;
    throw response.status >= 500 || response.status === 429 ? new Error(message) : new Refusal(message, response.status, error);
  }
}
