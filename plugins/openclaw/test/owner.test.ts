import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { newFolder } from "../../../internal/test/testjs/gateway.ts";
import { noNamespaces, serveUnnamed } from "../../../internal/test/testjs/unnamed.ts";
import { Gateway } from "../src/gateway.ts";

const client = (address: string) => new Gateway([`http://${address}`], undefined, 60_000);

async function assertGetsNoToken(port: number): Promise<void> {
  const server = createServer((request, response) => response.end(JSON.stringify({ offered: request.headers.authorization })));
  await once(server.listen(port, "127.0.0.1"), "listening");
  try {
    assert.deepEqual(await client(`127.0.0.1:${(server.address() as AddressInfo).port}`).send("sessions"), {});
  } finally {
    server.close();
  }
}

test("the bridge finds the token in the data folder, and gives it to no other server", { skip: noNamespaces }, async (t) => {
  const data = newFolder();
  const gateway = await serveUnnamed(data);
  t.after(() => gateway.stop());
  process.env.PIPELINE_DATA = data;
  await client(gateway.address).send("sessions/k/turns", {
    advancementKey: "1",
    messages: [
      { role: "user", content: "Grüße" },
      { role: "assistant", content: "Hi" },
    ],
  });
  assert.match(JSON.stringify(await client(gateway.address.replace("127.0.0.1", "localhost")).send("sessions/k/messages")), /Grüße/);
  await assert.rejects(client(gateway.address).send("sessions/absent"), { name: "Refusal", status: 404 });
  await assertGetsNoToken(0);

  process.env.PIPELINE_DATA = newFolder();
  await assert.rejects(client(gateway.address).send("sessions"), /401.*PIPELINE_DATA/);

  process.env.PIPELINE_DATA = data;
  await gateway.stop();
  await assertGetsNoToken(Number(gateway.address.split(":")[1]));
});
