import { get, poll, quickMs, refusedWith } from "./api.js";
import { type Child, fill, h, notice, problem, table, tag } from "./dom.js";
import { ago, bytes, dateTime, number, sentence } from "./format.js";
import { gateway } from "./pulse.js";
import { toSession, unnamedTenant } from "./route.js";
import { shadowTable } from "./scores.js";
import { addressOf, readTenants, tenantLabel } from "./tenants.js";
import type { Engine, Finding, Members, Page, Quarantine, ShadowReport, Status, Tenant, Used } from "./types.js";

const tones: Record<string, string> = { ready: "good", quarantined: "bad", offline: "warn" };

/** The findings, nodes, streams, engines and tenants, kept up to date until the signal. What cannot be read is not shown as it was. */
export function healthView(signal: AbortSignal): HTMLElement {
  const element = h("div", "health", h("p", "loading", "Loading…"));
  const ask = <T>(path: string) => get<T>(path, { signal, patienceMs: quickMs });
  const unknown = () => [
    h("h2", "", "Findings"),
    notice("bad", "The gateway does not answer, so nothing is known of its nodes or its log. Check that it runs, and read its log."),
  ];
  // Only a cluster remembers its members. Elsewhere a gateway that has died is missing from every answer.
  const seen = new Set<string>();
  const read = async () => {
    const members = ask<Members>("admin/nodes").catch(() => undefined);
    const used = ask<Page<Used>>("admin/usage").catch(() => undefined);
    const sections = await Promise.all([
      ask<Status>("admin/status").then(
        async (status) => deployment(status, await members, seen),
        (error) => [
          h("h2", "", "Findings"),
          refusedWith(403, error) ? notice("", "Nodes, streams and the engines' errors need an admin token.") : problem(error),
        ],
      ),
      ask<Page<Engine>>("engines").then(engines, (error) => [h("h2", "", "Engines"), problem(error)]),
      ask<ShadowReport>("admin/shadow")
        .catch(() => ask<ShadowReport>("shadow"))
        .then(shadowTable, () => []),
      readTenants(signal).then(
        async (all) => tenants(all, (await used)?.data),
        () => [],
      ),
    ]);
    const fresh = h("div", "", ...(gateway.state === "silent" ? unknown() : sections.flat()));
    if (fresh.textContent !== element.textContent) fill(element, ...fresh.children); // or a selection would be lost
  };
  addEventListener("pulse", () => (gateway.state === "silent" ? fill(element, ...unknown()) : read()), { signal });
  void poll(signal, read, 1);
  return element;
}

/** Sets what is between backticks as a command. */
const withCommands = (text: string) => text.split("`").map((piece, i) => (i % 2 ? h("code", "", piece) : piece));

function quarantine(q: Quarantine, node?: string): string {
  const scope = [node && `on ${node}`, q.tenant && `for the tenant ${q.tenant}`].filter(Boolean).map((part) => ` ${part}`);
  return `Quarantined${scope.join("")} since ${dateTime(Date.parse(q.since))} (${ago(q.since)}). It failed in ${q.operation}: ${q.cause}`;
}

function engines({ data }: Page<Engine>): Child[] {
  const rows = data.map((e) => {
    const notes = [
      e.quarantine && quarantine(e.quarantine),
      ...Object.entries(e.quarantinedElsewhere ?? {}).map(([node, q]) => quarantine(q, node)),
      ...(e.quarantinedForOthers ?? []).map((q) => quarantine(q, q.node)),
      e.note,
    ];
    return [
      h("span", "", h("b", "", e.id), " ", e.selected && tag("selected")),
      tag(e.state, tones[e.state]),
      [e.name, e.version].filter(Boolean).join(" "),
      e.source,
      number(e.workers),
      notes.filter(Boolean).join("\n"),
    ];
  });
  return table("Engines", ["Engine", "State", "Name", "Source", "Workers", "Notes"], rows);
}

function tenants(all: Tenant[], used: Used[] | undefined): Child[] {
  const rows = all.map((tenant) => {
    const own = used?.filter((row) => row.tenant === tenant.name);
    const sum = (field: "calls" | "inputTokens" | "outputTokens") => own && number(own.reduce((total, row) => total + row[field], 0));
    const href = toSession("", { tenant: addressOf(tenant) });
    const name = h("a", { href, "data-focus": `tenant ${tenant.name}` }, tenantLabel(tenant.name));
    return [name, number(tenant.sessions), sum("calls"), sum("inputTokens"), sum("outputTokens"), tenant.activeAt && ago(tenant.activeAt)];
  });
  return table("Tenants", ["Tenant", "Sessions", "Model calls", "Tokens in", "Tokens out", "Last active"], rows);
}

function finding(f: Finding): HTMLElement {
  const session = f.key && h("a", { href: toSession(f.key, { tenant: f.tenant || unnamedTenant }), "data-focus": f.key }, f.key);
  return h(
    "div",
    `finding ${f.unready ? "bad" : "warn"}`,
    h(
      "p",
      "",
      tag(f.kind, f.unready ? "bad" : "warn"),
      " ",
      h("b", "", sentence(f.problem)),
      " ",
      session || h("span", "faint", f.subject ?? (f.node && `On ${f.node}.`)),
    ),
    h("p", "", ...withCommands(f.remedy)),
  );
}

function deployment(status: Status, members: Members | undefined, seen: Set<string>): Child[] {
  const { ok, findings, omitted, nodes, streams } = status;
  const hasQuorum = status.quorum && !findings.some((f) => f.kind === "quorum" && f.node === nodes[0]?.name); // it may go during the survey
  for (const { name } of [...nodes, ...(members?.nodes ?? [])]) seen.add(name);
  for (const name of members?.removed ?? []) seen.delete(name);
  const nodeRows: Child[][] = nodes.map((n, i) => [
    h("span", "", h("b", "", n.name), " ", i === 0 && tag("this one")),
    n.ready ? tag("up", "good") : tag(n.error ? "silent" : "not ready", "bad"),
    ago(n.started),
    n.error || !hasQuorum ? "" : number(n.projectionLag),
    n.error,
  ]);
  for (const name of [...seen].filter((name) => !nodes.some((n) => n.name === name))) {
    const isUp = members?.nodes.find((n) => n.name === name)?.up;
    nodeRows.push([
      h("b", "", name),
      tag(isUp ? "silent" : "down", "bad"),
      "",
      "",
      isUp ? "It keeps its copies, but takes no requests." : "",
    ]);
  }
  const streamRows = streams.map((s) => {
    // Without a quorum a stream's figures are a stale copy's, and zeros would read as a log that is lost.
    const isUnknown = s.error !== undefined || !hasQuorum;
    return [
      h("b", "", s.name),
      isUnknown ? tag("unknown", "bad") : s.behind?.length ? tag("behind", "warn") : tag("current", "good"),
      ...(isUnknown ? ["", "", ""] : [number(s.records), bytes(s.bytes), `${s.replicas}${s.leader ? `, led by ${s.leader}` : ""}`]),
      hasQuorum ? (s.error ?? s.behind?.map((node) => `${node} is offline or catching up`).join("\n")) : "There is no quorum.",
    ];
  });
  return [
    h("h2", "", "Findings"),
    ok && notice("good", "Nothing is wrong."),
    ...findings.map(finding),
    omitted !== undefined && notice("", `And ${number(omitted)} more.`),
    ...table("Nodes", ["Node", "State", "Started", "Projection lag", "Notes"], nodeRows),
    ...table("Streams", ["Stream", "State", "Records", "Size", "Replicas", "Notes"], streamRows),
  ];
}
