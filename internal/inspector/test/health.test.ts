import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { after, test } from "node:test";
import { serve, until } from "../../test/testjs/gateway.js";
import { launch, open, sees } from "./harness.js";

const browser = await launch();
after(() => browser.close());

test("a gateway that hangs is neither up nor live", async (t) => {
  const gateway = await serve();
  t.after(() => gateway.stop());
  await gateway.say("s", "Hello");
  const [session, health] = [await open(t, browser, gateway, { session: "s" }), await open(t, browser, gateway, { view: "health" })];
  const isWell = () => Promise.all([sees(session, ".live", /^Live/), sees(health, ".health", /Nothing is wrong.*this one.*up/)]);
  await isWell();
  void gateway.stop("SIGSTOP");
  await sees(session, ".pulse", "has not answered since");
  await sees(session, ".live", "Not live");
  await sees(health, ".health", "does not answer");
  assert.equal(await health.locator(".good, table").count(), 0);
  void gateway.stop("SIGCONT");
  await isWell();
  assert.equal(await session.locator(".pulse").textContent(), "");
});

async function freeAddresses(n: number): Promise<string[]> {
  const servers = Array.from({ length: n }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const addresses = servers.map((server) => `127.0.0.1:${(server.address() as AddressInfo).port}`);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return addresses;
}

test("a dead node stays in the list, and without a quorum no stream is said to be empty", async (t) => {
  const peers = await freeAddresses(3);
  const flags = (address: string, i: number) => [`--name=n${i + 1}`, `--cluster-listen=${address}`, `--peers=${peers.join(",")}`];
  const nodes = await Promise.all(peers.map((address, i) => serve(flags(address, i), { "cluster-secret": "secret-0123456789abcdef" })));
  t.after(() => Promise.all(nodes.map((node) => node.stop())));
  const [first, second, third] = nodes;
  assert.ok(first && second && third);
  await until("the cluster to be whole", async () => {
    const { ok, nodes: up } = JSON.parse(await first.send("GET", "/api/v1/admin/status"));
    return ok && up.length === 3;
  });
  await third.stop();
  const page = await open(t, browser, first, { view: "health" });
  page.setDefaultTimeout(60_000);
  await sees(page, "table[aria-label=Nodes] tr", /^n3down/);
  await sees(page, ".finding", /n3 is down.*pipeline nodes remove n3/);

  await second.stop();
  await sees(page, ".pulse", /^Not ready/);
  await sees(page, ".finding", /^quorum.*Start the nodes that are down/);
  await sees(page, "table[aria-label=Nodes] tr", /^n1.*not ready/);
  const streams = await page.locator("table[aria-label=Streams] tbody tr").allTextContents();
  assert.ok(streams.length > 0 && streams.every((row) => row.endsWith("unknownThere is no quorum.")), streams.join("\n"));
});
