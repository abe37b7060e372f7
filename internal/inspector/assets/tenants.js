import { get, quickMs } from "./api.js";
import { fill, h } from "./dom.js";
import { go, route, toSession, unnamedTenant } from "./route.js";
export const tenantLabel = (name) => (name === "" || name === unnamedTenant ? "(default)" : name);
export const readTenants = async (signal) => (await get("admin/tenants", { signal, patienceMs: quickMs, tenant: "" })).data;
export const addressOf = ({ name, current }) => (current ? "" : name || unnamedTenant);
export class TenantPicker {
    select = h("select");
    element = h("label", { class: "tenant faint", hidden: "hidden" }, h("span", "", "Tenant"), this.select);
    tenants = [];
    constructor(signal) {
        const read = async () => {
            this.tenants = await readTenants(signal).catch(() => this.tenants);
            this.draw();
        };
        this.select.addEventListener("change", () => go(toSession("", { tenant: this.select.value, view: route().view === "health" ? "health" : "" })));
        this.select.addEventListener("focus", read);
        addEventListener("pulse", read, { signal });
        void read();
    }
    draw() {
        const { tenant } = route();
        const options = new Map(this.tenants.map((t) => [t.current && tenant === (t.name || unnamedTenant) ? tenant : addressOf(t), t.name]));
        if (!options.has(tenant))
            options.set(tenant, tenant);
        const isSame = [...this.select.options].map((option) => option.value).join("\n") === [...options.keys()].join("\n");
        if (!isSame || this.select.textContent !== [...options.values()].map(tenantLabel).join("")) {
            fill(this.select, ...[...options].map(([value, name]) => new Option(tenantLabel(name), value)));
        }
        this.select.value = tenant;
        this.element.hidden = this.tenants.length === 0 || [...options.values()].every((name) => name === "");
    }
}
