// Type-checks the page, and fails if the committed JavaScript is not what its source compiles to.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));

function scripts(folder) {
  const names = readdirSync(folder).filter((name) => name.endsWith(".js"));
  return new Map(names.map((name) => [name, readFileSync(join(folder, name), "utf8")]));
}

const scratch = mkdtempSync(join(tmpdir(), "inspector-"));
const { status, error } = spawnSync("tsc", ["-p", here, "--outDir", scratch], { stdio: "inherit" });
const [fresh, committed] = [scripts(scratch), scripts(join(here, "assets"))];
rmSync(scratch, { recursive: true });
if (error) throw error;

const stale = [...new Set([...fresh.keys(), ...committed.keys()])].filter((name) => fresh.get(name) !== committed.get(name));
if (stale.length > 0)
  console.error(`Stale in internal/inspector/assets: ${stale.join(", ")}. Run "npm run build", and delete what has no source.`);
process.exitCode = status === 0 && stale.length === 0 ? 0 : 1;
