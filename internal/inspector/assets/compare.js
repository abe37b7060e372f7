import { plainText } from "./body.js";
import { diff } from "./diff.js";
import { clipped, empty, folded, form, h, tag } from "./dom.js";
import { count, number, percent, total } from "./format.js";
import { card, disclosure } from "./messages.js";
import { go, link } from "./route.js";
export async function diffView(reader, call, against, find) {
    const { calls } = reader.story;
    const base = calls.find((c) => c.id === against) ?? calls.findLast((c) => c.ordinal < call.ordinal && c.plan.purpose === call.plan.purpose);
    if (!base)
        return [
            chooser(calls, call, base),
            empty("Nothing came before", "This is the first call of its kind. Name another to compare it with."),
        ];
    const [before, after] = await Promise.all([reader.body(base), reader.body(call)]);
    const hunks = diff(everything(before), everything(after), (message) => message.key);
    const changes = hunks.flatMap((hunk) => ("same" in hunk ? [] : [hunk]));
    const growth = total(call.plan.tokens) - total(base.plan.tokens);
    const facts = h("p", "keys", tag(`${number(changes.flatMap((hunk) => hunk.added).length)} added`, "good"), tag(`${number(changes.flatMap((hunk) => hunk.removed).length)} removed`, "bad"), h("span", "", `${growth < 0 ? "−" : "+"}${count(Math.abs(growth), "token")}`), h("span", "faint", `The first ${percent(sharedStart(before.raw, after.raw), after.raw.length)} of the body is unchanged.`));
    const cards = hunks.flatMap((hunk) => hunkCards(hunk, find));
    return [chooser(calls, call, base), facts, h("div", "messages", ...folded(cards, (make) => make()))];
}
const everything = (body) => [...body.preamble, ...body.conversation];
function sharedStart(a, b) {
    let length = 0;
    while (length < a.length && a[length] === b[length])
        length++;
    return length;
}
function chooser(calls, call, base) {
    const input = h("input", { type: "number", min: 1, value: base?.ordinal, required: "required" });
    input.addEventListener("focus", () => input.setAttribute("max", String(calls.length)));
    return form("keys", () => go(link({ row: call.row.id, call: call.id, against: calls[input.valueAsNumber - 1]?.id ?? "" })), h("label", "", `Changes in call ${call.ordinal} since call `, input), h("button", "", "Compare"), base && h("span", "faint", base.row.name));
}
function hunkCards(hunk, find) {
    if ("same" in hunk) {
        const summary = [h("b", "", "same"), h("span", "line faint", count(hunk.same.length, "message"))];
        return [() => disclosure("preamble", summary, () => folded(hunk.same, (message) => card(message, { find })))];
    }
    const [removed, added] = [[...hunk.removed], [...hunk.added]];
    const edits = [];
    while (removed[0] && added[0] && removed[0].role === added[0].role) {
        const edit = edited(removed[0], added[0], find);
        if (!edit)
            break;
        edits.push(edit);
        removed.shift();
        added.shift();
    }
    const as = (edge) => (message) => () => card(message, { edge, find });
    return [...edits, ...removed.map(as("removed")), ...added.map(as("added"))];
}
function edited(before, after, find) {
    const hunks = diff(plainText(before).split("\n"), plainText(after).split("\n"), (line) => line);
    if (hunks.length < 2 || !hunks.some((hunk) => "same" in hunk && hunk.same.join("").trim()))
        return undefined;
    const lines = (element, some) => some.length > 0 && h(element, "", clipped(some.join("\n"), find));
    const show = (hunk) => h("div", "", ...("same" in hunk ? [lines("div", hunk.same)] : [lines("del", hunk.removed), lines("ins", hunk.added)]));
    return () => h("article", "message edited", h("header", "", h("b", "", after.role)), h("div", "content", ...folded(hunks, show)));
}
