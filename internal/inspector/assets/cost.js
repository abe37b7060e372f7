import { get, query } from "./api.js";
import { h } from "./dom.js";
import { count, number, percent, sentence, short } from "./format.js";
function money(amount) {
    const isSmall = amount > 0 && amount < 1;
    return amount.toLocaleString("en", isSmall ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}
export function sessionCost(usage) {
    if (!usage?.calls)
        return [];
    const { cacheReadTokens: read, sentTokens: sent, clientTokens: client, cost } = usage;
    const within = (calls) => (calls < usage.calls ? ` in ${number(calls)} of ${count(usage.calls, "call")}` : "");
    return [
        read === undefined ? "cache unknown" : `${short(read)} from the cache${within(usage.cacheReportedCalls)}`,
        sent !== undefined && !!client && `sent ${percent(sent, client)} of the client's ${short(client)}${within(usage.comparedCalls)}`,
        cost !== undefined && `cost ${money(cost)}${within(usage.pricedCalls)}`,
    ];
}
export async function callCost({ path, signal }, id) {
    const [call] = (await get(`${path}/prompts${query({ id })}`, { signal })).data;
    if (!call || call.status === "given")
        return undefined;
    const { usage: { cacheRead, cacheWritten } = {}, clientTokens, cost, prefix } = call;
    const figures = [
        call.status === "replied" && (cacheRead === undefined ? "cache unknown" : `${number(cacheRead)} read from the cache`),
        cacheWritten !== undefined && `${number(cacheWritten)} written`,
        clientTokens === undefined ? "the client's size unknown" : clientTokens > 0 && `the client had ${number(clientTokens)}`,
        clientTokens === 0 && "no client asked for it",
        cost !== undefined && `cost ${money(cost)}`,
    ];
    const verdict = prefix?.break ? [h("b", "", "Prefix broken. "), sentence(prefix.break.why)] : [prefix && "Prefix kept."];
    return h("p", "bar-line cost", h("span", "", ...verdict), h("span", "faint", figures.filter(Boolean).join(" · ")));
}
