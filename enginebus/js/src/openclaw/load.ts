// Loads a plugin's folder as OpenClaw does, and takes the context engine and the tools that it registers.
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import Module, { register as registerHooks } from "node:module";
import { join, resolve } from "node:path";
import { createJiti } from "jiti";
import type { Logger } from "../worker.ts";
import type { Hook, OpenClawEngine, Plugin } from "./adapter.ts";
import { completeInCall, helpers } from "./helpers.ts";
import { isOpenClaw } from "./hooks.ts";
import { readJSON } from "./json.ts";
import { refuse, type Use, withStandIns } from "./missing.ts";
import { defaultModel, provider } from "./names.ts";
import { Tools } from "./tools.ts";

export interface Settings {
  folder: string;
  /** What OpenClaw has under `plugins.entries.<id>.config`. */
  config: object;
  /** Where the plugin may keep its files. */
  stateDir: string;
}

type Factory = (context: object) => OpenClawEngine | Promise<OpenClawEngine>;
type Register = (api: object) => unknown;

export async function load(given: Settings, logger: Logger): Promise<Plugin & { warnings: string[] }> {
  const { folder, stateDir } = given;
  const manifest = readJSON<{ id: string; name?: string; configSchema?: Schema }>(join(folder, "openclaw.plugin.json"));
  const entry = entryOf(folder);
  const [agentDir, workspaceDir] = [join(stateDir, "agent"), join(stateDir, "workspace")];
  for (const dir of [agentDir, workspaceDir]) mkdirSync(dir, { recursive: true });
  const pluginConfig = withDefaults(given.config, manifest.configSchema);
  const config = {
    agents: { defaults: { model: { primary: `${provider}/${defaultModel}` }, workspace: workspaceDir } },
    plugins: { slots: { contextEngine: manifest.id }, entries: { [manifest.id]: { enabled: true, config: pluginConfig } } },
  };

  const factories = new Map<string, Factory>();
  const tools = new Tools();
  const sessionEndHooks: Hook[] = [];
  const unused = new Set<string>();
  const use: Use = (part) => (isRegistration(part) ? void unused.add(part.slice("api.".length)) : refuse(part));
  const log = { debug(): void {}, info: logger.info, warn: logger.warn, error: logger.warn };
  const runtime = {
    state: withStandIns({ resolveStateDir: () => stateDir }, (member) => `api.runtime.state.${member}`),
    config: withStandIns({ current: () => config, loadConfig: () => config }, (member) => `api.runtime.config.${member}`),
    llm: withStandIns({ complete: completeInCall }, (member) => `api.runtime.llm.${member}`),
    logging: { getChildLogger: () => log, shouldLogVerbose: () => false },
  };
  const api = {
    ...{ id: manifest.id, name: manifest.name ?? manifest.id, source: entry, rootDir: folder, registrationMode: "full" },
    ...{ config, pluginConfig, logger: log, runtime: withStandIns(runtime, (member) => `api.runtime.${member}`, use) },
    resolvePath: (path: string): string => resolve(folder, path),
    registerContextEngine: (id: string, factory: Factory): void => void factories.set(id, factory),
    registerTool: tools.register.bind(tools),
    on: (event: string, hook: Hook): void => void (event === "session_end" ? sessionEndHooks.push(hook) : unused.add(`on(${event})`)),
  };
  await (await importRegister(entry))(withStandIns(api, (member) => `api.${member}`, use));

  const [id, factory] = [...factories].find(([id]) => id === manifest.id) ?? [...factories][0] ?? [];
  if (!id || !factory) throw new Error(`the plugin ${manifest.id} registers no context engine`);
  const surroundings = { config, agentDir, workspaceDir };
  const engine = await factory(surroundings);
  const warnings = tools.declare(surroundings);
  const added = [...unused].join(", ");
  if (added) warnings.push(`only the context engine and its tools run here, so what the plugin adds through ${added} is unused`);
  if (!engine.commitTurn || !engine.info.transcriptSemantics) {
    warnings.push(`${id} has no commitTurn or no transcriptSemantics, so legacy will serve its turns, as it does in OpenClaw`);
  }
  return { id, engine, tools, sessionEndHooks, surroundings, warnings };
}

/** True of `api.registerCommand` and `api.onDispose`, and of their like in any of the API's namespaces. */
const isRegistration = (part: string): boolean => /\.(register[A-Z]\w*|on|on[A-Z]\w*)$/.test(part);

interface Schema {
  default?: unknown;
  properties?: Record<string, Schema>;
}

/** OpenClaw fills in the defaults of a plugin's schema, and plugins count on that. */
function withDefaults(given: unknown, schema: Schema | undefined): unknown {
  const value = given === undefined ? schema?.default : given;
  if (!schema?.properties || !(value instanceof Object) || Array.isArray(value)) return value;
  const members = Object.entries(schema.properties).map(([name, member]) => [name, withDefaults(Reflect.get(value, name), member)]);
  return { ...value, ...Object.fromEntries(members.filter(([, member]) => member !== undefined)) };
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

/**
 * The entry is compiled even if it is JavaScript, so that its imports of OpenClaw come here. Node runs the other files
 * if it can, and the hooks bring theirs here too. One that imports what is not here fails there, and is compiled.
 */
async function importRegister(entry: string): Promise<Register> {
  const sdk = (id: string | symbol): object => withStandIns({ __esModule: true, ...helpers }, (member) => `${member} of "${String(id)}"`);
  const virtualModules = new Proxy({}, { has: (_, id) => isOpenClaw(id), get: (_, id) => sdk(id) });
  registerHooks("./hooks.js", import.meta.url);
  const { require } = Module.prototype; // the hooks do not see CommonJS
  Module.prototype.require = function (this: Module, id: string): unknown {
    return isOpenClaw(id) ? sdk(id) : require.call(this, id);
  };
  const jiti = createJiti(entry, { virtualModules, fsCache: false, interopDefault: false });
  const loaded = (await jiti.evalModule(readFileSync(entry, "utf8"), { filename: entry, async: true, forceTranspile: true })) as {
    default?: unknown;
  };
  const plugin = (loaded.default ?? loaded) as Register | { register?: Register; activate?: Register };
  const register = typeof plugin === "function" ? plugin : (plugin.register ?? plugin.activate)?.bind(plugin);
  if (!register) throw new Error(`${entry} exports neither a function nor an object with "register"`);
  return register;
}
