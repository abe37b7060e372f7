import { poll, Refusal, request } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
const patienceMs = 5000;
export const gateway = { state: "ready" };
export function pulseBanner() {
    const element = h("div", { class: "pulse bad", role: "alert" });
    let answered = new Date();
    const show = (state, text) => {
        if (element.textContent !== text)
            fill(element, text !== "" && text);
        if (gateway.state === state)
            return;
        gateway.state = state;
        dispatchEvent(new Event("pulse"));
    };
    const ask = async () => {
        try {
            await request("../../readyz", { patienceMs, tenant: "" });
            show("ready", "");
        }
        catch (error) {
            if (!(error instanceof Refusal)) {
                return show("silent", `The gateway has not answered since ${answered.toLocaleTimeString()}. What is shown may be out of date.`);
            }
            show("unready", sentence(error.message));
        }
        answered = new Date();
    };
    void poll(new AbortController().signal, ask, 0);
    return element;
}
