import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { test } from "node:test";
import { newFolder, until } from "../../../internal/test/testjs/gateway.ts";
import { noNamespaces, serveUnnamed } from "../../../internal/test/testjs/unnamed.ts";
import { dial } from "../src/connect.ts";

test("a worker finds the token in the data folder, and gives it to no other server", { skip: noNamespaces }, async (t) => {
  const data = newFolder();
  const first = await serveUnnamed(data);
  t.after(() => first.stop());
  process.env.PIPELINE_DATA = newFolder();
  await assert.rejects(dial("mine", first.bus, undefined), /Authorization Violation/);

  process.env.PIPELINE_DATA = data;
  const { connection } = await dial("mine", first.bus.replace("127.0.0.1", "localhost"), undefined);
  t.after(() => connection.close());

  await first.stop();
  const squatter = createServer().listen(Number(first.bus.split(":")[1]), "127.0.0.1");
  const [socket] = (await once(squatter, "connection")) as [Socket];
  squatter.close();
  socket.write('INFO {"auth_required":true,"headers":true,"proto":1,"version":"2.15.3","max_payload":1048576}\r\n');
  const hello = String(await once(socket, "data"));
  socket.destroy();
  assert.match(hello, /^CONNECT/);
  assert.doesNotMatch(hello, /"auth_token":"\w/);

  const second = await serveUnnamed(data, first.address, first.bus);
  t.after(() => second.stop());
  await until("the worker to come back with the new token", () => connection.rtt().then(() => true));
});
