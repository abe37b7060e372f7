import { get, quickMs, token } from "./api.js";
import { copyButton, empty, h, later } from "./dom.js";
import { route, unnamedTenant } from "./route.js";
const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
async function firstRequest(signal) {
    const models = await get("../../v1/models", { signal, patienceMs: quickMs }).catch(() => undefined);
    const body = { model: models?.data[0]?.id ?? "MODEL", messages: [{ role: "user", content: "Hello" }] };
    const { tenant } = route();
    return [
        `curl ${quoted(new URL("s/hello/v1/chat/completions", location.href).href)}`,
        token.get() && '-H "Authorization: Bearer $PIPELINE_TOKEN"',
        tenant && `-H ${quoted(tenant === unnamedTenant ? "X-Tenant;" : `X-Tenant: ${tenant}`)}`,
        "-H 'Content-Type: application/json'",
        `-d ${quoted(JSON.stringify(body))}`,
    ]
        .filter(Boolean)
        .join(" \\\n  ");
}
const command = (purpose, line) => h("div", "command", h("p", "faint", purpose), h("div", "", h("code", "", line), copyButton(line)));
export function welcome(hasNone, signal) {
    if (!hasNone)
        return empty("Choose a session", "See what each model call held, and why the rest was left out.");
    return h("div", "welcome stack", h("h2", "", "No sessions yet"), later(async () => [command("Send a message, and it will appear here.", await firstRequest(signal))]), command("Or run a coding agent through Turnpipe.", "pipeline run -- claude"), command("Or start a gateway that has samples.", "pipeline serve --demo"));
}
