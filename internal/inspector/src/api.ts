import { route, unnamedTenant } from "./route.js";

const tokenKey = "turnpipe.token";

export const token = {
  get: () => sessionStorage.getItem(tokenKey) ?? "",
  set: (value: string) => sessionStorage.setItem(tokenKey, value),
};

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const refusedWith = (status: number, error: unknown) => error instanceof Refusal && error.status === status;

/** A header holds bytes, and the gateway reads those as UTF-8. */
const asHeader = (text: string) => String.fromCharCode(...new TextEncoder().encode(text));

interface Options {
  signal?: AbortSignal;
  /** Gives up after this long. It is for routes that are quick however long a session is. */
  patienceMs?: number;
  /** In place of the address's. */
  tenant?: string;
  /** Makes it a POST of that JSON. */
  body?: object;
}

export const quickMs = 10_000;

/** Gets a path under /api/v1/. A 401 is also announced to the window, as "unauthorized". */
export async function request(path: string, { signal, patienceMs, tenant = route().tenant, body }: Options = {}): Promise<Response> {
  const headers = new Headers();
  if (token.get()) headers.set("Authorization", `Bearer ${asHeader(token.get())}`);
  if (tenant) headers.set("X-Tenant", tenant === unnamedTenant ? "" : asHeader(tenant));
  const limits = [signal, patienceMs === undefined ? undefined : AbortSignal.timeout(patienceMs)].filter((limit) => limit !== undefined);
  if (body) headers.set("Content-Type", "application/json");
  const posted = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/v1/${path}`, { ...posted, headers, signal: AbortSignal.any(limits), cache: "no-store" }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const refusal = await response.json().catch(() => undefined);
  throw new Refusal(response.status, refusal?.error?.message ?? `The gateway answered ${response.status}.`);
}

export async function get<T>(path: string, options?: Options): Promise<T> {
  return (await request(path, options)).json();
}

export const sessionPath = (key: string) => `sessions/${encodeURIComponent(key)}`;

export const query = (params: Record<string, string>) => `?${new URLSearchParams(params)}`;

/** Resolves after a time, and then only once the page can be seen. */
export async function pause(ms: number): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, ms));
  while (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/** Repeats work until the signal. In between it rests, for some times as long as the work took. */
export async function poll(signal: AbortSignal, work: () => Promise<void>, times = 10): Promise<void> {
  while (!signal.aborted) {
    const start = performance.now();
    await work();
    await pause(Math.min(30_000, 2000 + times * (performance.now() - start)));
  }
}

/**
 * Yields whenever a session's live tail sends anything, which a quiet one does every 15 s.
 * EventSource is no use here, since it cannot send a token. A hidden page ends its tail,
 * because a browser has only six connections to a host for all its tabs.
 */
export async function* stirrings(path: string, frame: number, signal: AbortSignal): AsyncGenerator<void> {
  const reader = (await request(`${path}/events?follow=true&cursor=${frame}`, { signal })).body?.getReader();
  const end = () => void reader?.cancel().catch(() => {}); // one that has failed is over already
  document.addEventListener("visibilitychange", end);
  try {
    while (reader && !document.hidden && !(await reader.read()).done) yield;
  } finally {
    document.removeEventListener("visibilitychange", end);
    end();
  }
}
