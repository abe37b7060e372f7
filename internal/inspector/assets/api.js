import { route, unnamedTenant } from "./route.js";
const tokenKey = "turnpipe.token";
export const token = {
    get: () => sessionStorage.getItem(tokenKey) ?? "",
    set: (value) => sessionStorage.setItem(tokenKey, value),
};
export class Refusal extends Error {
    status;
    constructor(status, message) {
        super(message);
        this.status = status;
    }
}
export const refusedWith = (status, error) => error instanceof Refusal && error.status === status;
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text));
export const quickMs = 10_000;
export async function request(path, { signal, patienceMs, tenant = route().tenant, body } = {}) {
    const headers = new Headers();
    if (token.get())
        headers.set("Authorization", `Bearer ${asHeader(token.get())}`);
    if (tenant)
        headers.set("X-Tenant", tenant === unnamedTenant ? "" : asHeader(tenant));
    const limits = [signal, patienceMs === undefined ? undefined : AbortSignal.timeout(patienceMs)].filter((limit) => limit !== undefined);
    if (body)
        headers.set("Content-Type", "application/json");
    const posted = body && { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`api/v1/${path}`, { ...posted, headers, signal: AbortSignal.any(limits), cache: "no-store" }).catch(() => {
        throw new Error("The gateway does not answer.");
    });
    if (response.ok)
        return response;
    if (response.status === 401)
        dispatchEvent(new Event("unauthorized"));
    const refusal = await response.json().catch(() => undefined);
    throw new Refusal(response.status, refusal?.error?.message ?? `The gateway answered ${response.status}.`);
}
export async function get(path, options) {
    return (await request(path, options)).json();
}
export const sessionPath = (key) => `sessions/${encodeURIComponent(key)}`;
export const query = (params) => `?${new URLSearchParams(params)}`;
export async function pause(ms) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    while (document.hidden)
        await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}
export async function poll(signal, work, times = 10) {
    while (!signal.aborted) {
        const start = performance.now();
        await work();
        await pause(Math.min(30_000, 2000 + times * (performance.now() - start)));
    }
}
export async function* stirrings(path, frame, signal) {
    const reader = (await request(`${path}/events?follow=true&cursor=${frame}`, { signal })).body?.getReader();
    const end = () => void reader?.cancel().catch(() => { });
    document.addEventListener("visibilitychange", end);
    try {
        while (reader && !document.hidden && !(await reader.read()).done)
            yield;
    }
    finally {
        document.removeEventListener("visibilitychange", end);
        end();
    }
}
