// A gateway that hangs closes no connection, so nothing else on the page would notice. This asks it, with a deadline.

import { poll, Refusal, request } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

const patienceMs = 5000;

/** `pulse` is announced to the window when this changes. */
export const gateway: { state: "ready" | "unready" | "silent" } = { state: "ready" };

/** A banner that is empty while the gateway is ready. */
export function pulseBanner(): HTMLElement {
  const element = h("div", { class: "pulse bad", role: "alert" });
  let answered = new Date();
  const show = (state: typeof gateway.state, text: string) => {
    if (element.textContent !== text) fill(element, text !== "" && text);
    if (gateway.state === state) return;
    gateway.state = state;
    dispatchEvent(new Event("pulse"));
  };
  const ask = async () => {
    try {
      await request("../../readyz", { patienceMs, tenant: "" });
      show("ready", "");
    } catch (error) {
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
