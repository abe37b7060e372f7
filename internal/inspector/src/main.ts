import { token } from "./api.js";
import { button, fill, form, h, place } from "./dom.js";
import { healthView } from "./health.js";
import { pulseBanner } from "./pulse.js";
import { link, route, toSession } from "./route.js";
import { SessionView } from "./session.js";
import { Sidebar } from "./sessions.js";
import { Slot } from "./slot.js";
import { TenantPicker } from "./tenants.js";
import { welcome } from "./welcome.js";

const pickers = new Slot<TenantPicker>();
const sidebars = new Slot<Sidebar>();
const pages = new Slot<HTMLElement | SessionView>();
const nav = h("nav", { class: "tabs", "aria-label": "Pages" });
const tenant = h("div");
const signOut = button("", "Forget token", forgetToken);
const side = h("div", "rail");
const main = h("main", { tabindex: -1 });
let locked = false;

function draw(): void {
  if (locked) return;
  const focused = document.activeElement;
  const now = route();
  const isHealth = now.view === "health";
  document.body.dataset.page = isHealth ? "health" : now.session ? "session" : "sessions";
  const tab = (label: string, href: string, isCurrent: boolean) =>
    h("a", { href, "data-focus": label, "aria-current": isCurrent && "page" }, label);
  fill(nav, tab("Sessions", isHealth ? link({ view: "" }) : toSession(""), !isHealth), tab("Health", link({ view: "health" }), isHealth));
  const picker = pickers.get([], (signal) => new TenantPicker(signal));
  place(tenant, picker.element);
  picker.draw();

  const sidebar: Sidebar = sidebars.get([now.tenant], (signal) => new Sidebar(signal, () => (route().session ? sidebar.draw() : draw())));
  place(side, sidebar.element);
  sidebar.draw();
  const hasNone = sidebar.sessions?.length === 0;
  const page = isHealth
    ? pages.get(["health", now.tenant], healthView)
    : now.session
      ? pages.get([now.tenant, now.session], (signal) => new SessionView(now.session, signal))
      : pages.get([now.tenant, hasNone], (signal) => welcome(hasNone, signal));
  place(main, page instanceof SessionView ? page.element : page);
  if (page instanceof SessionView) page.draw();
  else document.title = `${isHealth ? "Health" : "Sessions"} · Turnpipe`;
  // A narrow window shows one pane at a time, and may just have hidden the one with the focus.
  if (focused?.isConnected && !focused.checkVisibility()) {
    const panes = [...document.querySelectorAll<HTMLElement>("main .body, main .list, main, .rail .list")].reverse();
    panes.find((pane) => pane.checkVisibility())?.focus({ preventScroll: true });
  }
}

function endViews(): void {
  for (const slot of [pickers, sidebars, pages]) slot.clear();
}

function askForToken(): void {
  if (locked) return;
  locked = true;
  endViews();
  const input = h("input", { type: "password", required: "required", autocomplete: "off", "aria-label": "Token" });
  const refused = token.get() !== "" && h("p", { class: "notice bad", role: "alert" }, "The gateway does not know that token.");
  const why = h(
    "p",
    "faint",
    "If it has none configured, its own is in tokens/http.json in its data folder. It is kept in this tab until you close it.",
  );
  token.set("");
  signOut.hidden = true;
  document.body.dataset.page = "token";
  for (const part of [nav, tenant, side]) fill(part);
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
  endViews();
  signOut.hidden = withToken === "";
  draw();
}

/** The next token may be of another tenant, so what the address names goes too. */
function forgetToken(): void {
  history.replaceState(null, "", toSession("", { tenant: "" }));
  restart("");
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
  if (event.key !== "/" || (event.target instanceof Element && event.target.matches("input, textarea, select"))) return;
  event.preventDefault();
  (document.getElementById("find") ?? side.querySelector("input"))?.focus();
}

const brand = h("span", "brand", h("img", { src: "inspector/icon.svg", alt: " ", width: 20, height: 20 }), "Turnpipe");
fill(document.body, h("header", "top", brand, nav, tenant, signOut), pulseBanner(), side, main);
addEventListener("hashchange", () => (takeLinkedToken() ? restart(token.get()) : draw()));
addEventListener("unauthorized", askForToken);
addEventListener("keydown", shortcut);
takeLinkedToken();
restart(token.get());
