// Loads a plugin's folder as OpenClaw does, and takes the context engine that it registers.
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createJiti } from "jiti";
import type { Logger } from "../worker.ts";
import type { OpenClawEngine } from "./adapter.ts";
import { helpers } from "./helpers.ts";
import { withStandIns } from "./missing.ts";

export interface Settings {
  /** What OpenClaw has under `plugins.entries.<id>.config`. */
  config: object;
  /** Where the plugin may keep its files. */
  stateDir: string;
  logger: Logger;
}

type Factory = (context: object) => OpenClawEngine | Promise<OpenClawEngine>;
type Register = (api: object) => unknown;

export function readJSON<T>(path: string): T {
  try {
    return JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, "")) as T;
  } catch (error) {
    throw new Error(`cannot read ${path}: ${error instanceof Error ? error.message : error}`);
  }
}

export async function load(folder: string, settings: Settings): Promise<{ id: string; engine: OpenClawEngine }> {
  const manifest = readJSON<{ id: string; name?: string }>(join(folder, "openclaw.plugin.json"));
  const entry = entryOf(folder);
  const [agentDir, workspaceDir] = [join(settings.stateDir, "agent"), join(settings.stateDir, "workspace")];
  for (const dir of [agentDir, workspaceDir]) mkdirSync(dir, { recursive: true });
  const config = {
    plugins: { slots: { contextEngine: manifest.id }, entries: { [manifest.id]: { enabled: true, config: settings.config } } },
  };

  const factories = new Map<string, Factory>();
  const unused = new Set<string>();
  const { info, warn } = settings.logger;
  const state = { resolveStateDir: (): string => settings.stateDir };
  const supplied = {
    ...{ id: manifest.id, name: manifest.name ?? manifest.id, source: entry, rootDir: folder, registrationMode: "full" },
    ...{ config, pluginConfig: settings.config, logger: { debug(): void {}, info, warn, error: warn } },
    runtime: withStandIns({ state, config: { current: () => config, loadConfig: () => config } }, (member) => `api.runtime.${member}`),
    resolvePath: (path: string): string => resolve(folder, path),
    registerContextEngine: (id: string, factory: Factory): void => void factories.set(id, factory),
  };
  const api = new Proxy(
    withStandIns(supplied, (member) => `api.${member}`),
    { get: (target, member) => (isRegistration(member) ? (): void => void unused.add(member) : Reflect.get(target, member)) },
  );
  await (await importRegister(entry))(api);

  if (unused.size > 0) warn(`only the context engine runs here, so what the plugin adds through ${[...unused].join(", ")} is unused`);
  const [id, factory] = [...factories].find(([id]) => id === manifest.id) ?? [...factories][0] ?? [];
  if (!id || !factory) throw new Error(`the plugin ${manifest.id} registers no context engine`);
  return { id, engine: await factory({ config, agentDir, workspaceDir }) };
}

function isRegistration(member: string | symbol): member is string {
  return typeof member === "string" && member !== "registerContextEngine" && /^(register[A-Z]|on$|on[A-Z])/.test(member);
}

function entryOf(folder: string): string {
  type Package = { openclaw?: { extensions?: string[]; runtimeExtensions?: string[] } };
  const { openclaw } = readJSON<Package>(join(folder, "package.json"));
  const entry = [...(openclaw?.runtimeExtensions ?? []), ...(openclaw?.extensions ?? [])]
    .map((path) => resolve(folder, path))
    .find(existsSync);
  if (!entry) throw new Error(`${join(folder, "package.json")} names no file that exists under "openclaw.extensions"`);
  return entry;
}

/** The entry is compiled even if it is JavaScript, so that its imports of OpenClaw come here. */
async function importRegister(entry: string): Promise<Register> {
  const isOpenClaw = (id: string | symbol): id is string => typeof id === "string" && /^openclaw(\/|$)/.test(id);
  const virtualModules = new Proxy(
    {},
    {
      has: (_, id) => isOpenClaw(id),
      get: (_, id) => withStandIns({ __esModule: true, ...helpers }, (member) => `${member} of "${String(id)}"`),
    },
  );
  const jiti = createJiti(entry, { virtualModules, fsCache: false, interopDefault: false });
  const loaded = (await jiti.evalModule(readFileSync(entry, "utf8"), { filename: entry, async: true, forceTranspile: true })) as {
    default?: unknown;
  };
  const plugin = (loaded.default ?? loaded) as Register | { register?: Register; activate?: Register };
  const register = typeof plugin === "function" ? plugin : (plugin.register ?? plugin.activate)?.bind(plugin);
  if (!register) throw new Error(`${entry} exports neither a function nor an object with "register"`);
  return register;
}
