import { setTimeout as sleep } from "node:timers/promises";

export interface Check {
  rule: string;
  name: string;
  status: "passed" | "failed" | "skipped";
  detail?: string;
}

const registerMs = 30_000;

/**
 * Has a gateway make the checks of `pipeline engines check` on a plugin that is being served, and returns those
 * that failed. It waits for the plugin's first worker. The token needs the admin scope.
 */
export async function failedChecks(id: string, gateway: { url: string; token?: string }): Promise<Check[]> {
  const url = `${gateway.url.replace(/\/+$/, "")}/api/v1/engines/${encodeURIComponent(id)}/check`;
  for (const deadline = Date.now() + registerMs; ; await sleep(50)) {
    const response = await fetch(url, { method: "POST", headers: gateway.token ? { authorization: `Bearer ${gateway.token}` } : {} });
    const body = (await response.json()) as { checks: Check[]; error?: { message: string } };
    if (response.ok) return body.checks.filter((check) => check.status === "failed");
    if (![404, 409].includes(response.status) || Date.now() > deadline) throw new Error(body.error?.message);
  }
}
