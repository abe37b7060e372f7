import { roleName } from "./body.js";
import { folded, h, notice, tag } from "./dom.js";
import { count, number, places } from "./format.js";
import { Links } from "./links.js";
import { marked } from "./text.js";
const mostBytes = 64 << 10;
export async function verdictView(reader, moment, subject, find) {
    if (new Blob([find]).size > mostBytes)
        return [notice("bad", "The text to find may have at most 64 KiB. Search for a part of it.")];
    const account = await reader.account(moment, find);
    const links = new Links(reader.story, account, subject);
    const { verdict, seen, failure, truncated, left, matches, matched } = account;
    const item = (isSent, words, preview) => h("li", "", isSent ? tag("sent", "good") : tag("not sent", "warn"), h("p", "", ...words), h("q", "", ...marked(preview, find)));
    const ofMatch = (match) => item(match.sent, [matchLink(match, account, links), ` (${roleName(match.role)}): `, ...links.why(match)], match.preview);
    const ofPlace = (place) => item(true, [placeLink(place, account, links)], place.preview);
    const otherPlaces = account.places.filter((place) => place.part !== "message" || !matches.some((match) => match.sent));
    const sentFirst = matches.toSorted((a, b) => Number(b.sent) - Number(a.sent));
    const items = [...otherPlaces.map((place) => () => ofPlace(place)), ...sentFirst.map((match) => () => ofMatch(match))];
    return [
        h("section", `verdict ${seen && !failure && !truncated ? "good" : "warn"}`, h("h3", "", verdict), failure && h("p", "", `The model's error: ${failure}`), left &&
            h("p", "left", "It left the prompt at ", links.call(left.at), `: ${left.why}. The last to have it was `, links.call(left.lastSeen), "."), !seen && matched === 0 && !left && account.sent.length > 0 && h("p", "", "No message had it by then."), items.length > 0 && h("ul", "", ...folded(items, (make) => make(), 3, 0)), matched > matches.length && h("p", "faint", `These are the first ${matches.length} of ${count(matched, "message")} that have it.`)),
    ];
}
function matchLink(match, { sent }, links) {
    const label = match.position !== undefined ? places(match.position, 1) : match.role === "compactionSummary" ? "A summary" : "A message";
    const index = match.sent ? sent.findIndex((stretch) => stretch.last === match.last) : -1;
    return index >= 0 ? links.sent(index, label) : links.source(match, label);
}
function placeLink({ part, index, role }, { sent }, links) {
    if (part === "tools")
        return `The definition of tool ${number(index + 1)}`;
    if (part === "system" || (role === "system" && index === 0))
        return "The system prompt";
    const label = `The request's message ${number(index + 1)}${role ? ` (${roleName(role)})` : ""}`;
    const holder = sent.findIndex((stretch) => stretch.holds);
    return holder >= 0 ? links.sent(holder, label) : label;
}
