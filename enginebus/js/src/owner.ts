// A gateway with no token configured admits only its own user. Where the system cannot say who that is, the proof is a token in its data folder.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

export interface OwnerToken {
  token: string;
  address: string;
}

function dataFolder(): string {
  const given = process.env.PIPELINE_DATA?.trim();
  if (given) return given.startsWith("~/") ? join(homedir(), given.slice(2)) : given;
  return join(process.env.XDG_STATE_HOME || process.env.LOCALAPPDATA || join(homedir(), ".local/state"), "turnpipe");
}

/**
 * Returns the token of the data folder's gateway, if that is running and its bus is at this host and port. The token
 * ends with that listener, so it is safe on a connection to its `address` that is made after this call.
 */
export function findOwnerToken(hostPort: string): OwnerToken | undefined {
  try {
    const found = JSON.parse(readFileSync(join(dataFolder(), "tokens/bus.json"), "utf8")) as OwnerToken & { pid: number };
    process.kill(found.pid, 0); // throws for a gateway that was killed
    return [found.address, found.address.replace(/.*:/, "localhost:")].includes(hostPort) ? found : undefined;
  } catch {
    return undefined;
  }
}
