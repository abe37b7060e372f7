import { request, token } from "./api.js";
import { button, empty, fill, form, h } from "./dom.js";
import { healthView } from "./health.js";
import { go, link, route, toSession } from "./route.js";
import { SessionView } from "./session.js";
import { Sidebar } from "./sessions.js";

/** Holds a view for as long as its key stays the same, and ends its work when that changes. */
class Slot<T> {
  private held: { key: string; view: T; work: AbortController } | undefined;

  get(key: unknown[], make: (signal: AbortSignal) => T): T {
    if (this.held?.key !== JSON.stringify(key)) {
      this.clear();
      const work = new AbortController();
      this.held = { key: JSON.stringify(key), view: make(work.signal), work };
    }
    return this.held.view;
  }

  clear(): void {
    this.held?.work.abort();
    this.held = undefined;
  }
}

const sidebars = new Slot<Sidebar>();
const pages = new Slot<HTMLElement | SessionView>();
const nav = h("nav", { class: "tabs", "aria-label": "Pages" });
const tenant = h("input", { placeholder: "default", maxlength: 128 });
const tenantForm = form({ hidden: "hidden" }, changeTenant, h("label", "faint", "Tenant ", tenant));
const signOut = button("", "Forget token", () => restart(""));
const side = h("div", "side");
const main = h("main");
let locked = false;

function changeTenant(): void {
  go(link({ tenant: tenant.value.trim(), session: "", row: "", call: "", against: "" }));
}

function place(parent: HTMLElement, child: HTMLElement): void {
  if (parent.firstChild !== child) fill(parent, child);
}

function draw(): void {
  if (locked) return;
  const now = route();
  const isHealth = now.view === "health";
  document.title = `${isHealth ? "Health" : now.session || "Sessions"} · Turnpipe`;
  document.body.dataset.page = isHealth ? "health" : now.session ? "session" : "sessions";
  fill(
    nav,
    h(
      "a",
      { href: isHealth ? link({ view: "" }) : toSession(""), "data-focus": "sessions", "aria-current": !isHealth && "page" },
      "Sessions",
    ),
    h("a", { href: link({ view: "health" }), "data-focus": "health", "aria-current": isHealth && "page" }, "Health"),
  );
  if (document.activeElement !== tenant) tenant.value = now.tenant;
  if (now.tenant) tenantForm.hidden = false; // so that a link to another's tenant can be left

  const sidebar = sidebars.get([now.tenant], (signal) => new Sidebar(signal, () => (route().session ? sidebar.draw() : draw())));
  place(side, sidebar.element);
  sidebar.draw();
  const none = sidebar.sessions?.length === 0;
  const page = isHealth
    ? pages.get(["health"], healthView)
    : now.session
      ? pages.get([now.tenant, now.session], (signal) => new SessionView(now.session, signal))
      : pages.get([none], () => welcome(none));
  place(main, page instanceof SessionView ? page.element : page);
  if (page instanceof SessionView) page.draw();
}

function welcome(none: boolean): HTMLElement {
  if (!none) return empty("Choose a session", "See what each model call held, and why the rest was left out.");
  const code = (text: string) => h("code", "", text);
  return empty(
    "No sessions yet",
    "A chat request with the header ",
    code("X-Session-Key"),
    " starts one. For samples, run ",
    code("pipeline serve --demo"),
    ".",
  );
}

function askForToken(): void {
  if (locked) return;
  locked = true;
  sidebars.clear();
  pages.clear();
  const input = h("input", { type: "password", required: "required", autocomplete: "off", "aria-label": "Token" });
  const refused = token.get() !== "" && h("p", { class: "notice bad", role: "alert" }, "The gateway does not know that token.");
  const why = h(
    "p",
    "faint",
    "If it has none configured, its own is in tokens/http.json in its data folder. It is kept in this tab until you close it.",
  );
  token.set("");
  signOut.hidden = tenantForm.hidden = true;
  document.body.dataset.page = "token";
  fill(nav);
  fill(side);
  fill(
    main,
    form(
      "token",
      () => restart(input.value.trim()),
      h("h2", "", "This gateway needs a token"),
      why,
      refused,
      input,
      h("button", "primary", "Open"),
    ),
  );
  input.focus();
}

function restart(withToken: string): void {
  token.set(withToken);
  locked = false;
  sidebars.clear();
  pages.clear();
  signOut.hidden = withToken === "";
  draw();
  // Only an admin may read the slots, and only an admin may choose a tenant.
  request("slots").then(
    () => tenantForm.removeAttribute("hidden"),
    () => {},
  );
}

/** The gateway's link may hold a token, which must not stay in the address to be shared with it. */
function takeLinkedToken(): boolean {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!linked) return false;
  token.set(linked);
  history.replaceState(null, "", link({}));
  return true;
}

function shortcut(event: KeyboardEvent): void {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  (document.getElementById("find") ?? side.querySelector("input"))?.focus();
}

const brand = h("span", "brand", h("img", { src: "inspector/icon.svg", alt: " ", width: 20, height: 20 }), "Turnpipe");
fill(document.body, h("header", "top", brand, nav, tenantForm, signOut), side, main);
addEventListener("hashchange", () => (takeLinkedToken() ? restart(token.get()) : draw()));
addEventListener("unauthorized", askForToken);
addEventListener("keydown", shortcut);
takeLinkedToken();
restart(token.get());
