import { get, quickMs } from "./api.js";
import { fill, h } from "./dom.js";
import { go, route, toSession, unnamedTenant } from "./route.js";
import type { Page, Tenant } from "./types.js";

export const tenantLabel = (name: string) => (name === "" || name === unnamedTenant ? "(default)" : name);

/** Asks as the token's own tenant, which is then the current one. Only an admin gets an answer. */
export const readTenants = async (signal: AbortSignal) =>
  (await get<Page<Tenant>>("admin/tenants", { signal, patienceMs: quickMs, tenant: "" })).data;

/** What the address calls a tenant. */
export const addressOf = ({ name, current }: Tenant) => (current ? "" : name || unnamedTenant);

/** An admin's choice of tenant. It has no state of its own: it names the tenant of the address, and so of the data. */
export class TenantPicker {
  private readonly select = h("select");
  readonly element = h("label", { class: "tenant faint", hidden: "hidden" }, h("span", "", "Tenant"), this.select);
  private tenants: Tenant[] = [];

  constructor(signal: AbortSignal) {
    const read = async () => {
      this.tenants = await readTenants(signal).catch(() => this.tenants);
      this.draw();
    };
    this.select.addEventListener("change", () =>
      go(toSession("", { tenant: this.select.value, view: route().view === "health" ? "health" : "" })),
    );
    this.select.addEventListener("focus", read);
    addEventListener("pulse", read, { signal });
    void read();
  }

  draw(): void {
    const { tenant } = route();
    const options = new Map(this.tenants.map((t) => [t.current && tenant === (t.name || unnamedTenant) ? tenant : addressOf(t), t.name]));
    if (!options.has(tenant)) options.set(tenant, tenant);
    const isSame = [...this.select.options].map((option) => option.value).join("\n") === [...options.keys()].join("\n");
    if (!isSame || this.select.textContent !== [...options.values()].map(tenantLabel).join("")) {
      fill(this.select, ...[...options].map(([value, name]) => new Option(tenantLabel(name), value)));
    }
    this.select.value = tenant;
    this.element.hidden = this.tenants.length === 0 || [...options.values()].every((name) => name === "");
  }
}
