// A gateway on a system that does not name its users: in a user namespace that maps nobody, they all look alike.
import { spawnSync } from "node:child_process";
import { binary, start } from "./gateway.ts";

/** The reason to skip a test that needs one, or false. */
export const noNamespaces = spawnSync("unshare", ["--user", "true"]).status !== 0 && "this machine allows no user namespaces";

export async function serveUnnamed(data: string, listen = "127.0.0.1:0", busListen = "127.0.0.1:0") {
  const child = start("unshare", ["--user", binary, "serve", `--data=${data}`, `--listen=${listen}`, `--bus-listen=${busListen}`]);
  const [, bus = "", address = ""] = await child.says(/bus +nats:\/\/(\S+)\n.*inspector is at http:\/\/(\S+)\/#token=/s);
  return { ...child, address, bus };
}
