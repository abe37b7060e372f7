// A plugin is written for one user: it keeps one store, and its tools may search all of that. So each tenant gets a
// process of the plugin, and a folder, to itself.
import { createHash } from "node:crypto";
import { join } from "node:path";
import type { Call, Engine } from "../contract.ts";
import type { Logger } from "../worker.ts";
import { PeerGone } from "./channel.ts";
import { Instance } from "./instance.ts";
import type { Settings } from "./load.ts";

/** Past this many, those that have been idle longest are stopped. */
const maxInstances = 32;

/** The hash tells apart names that a file system would not. */
function folderName(tenant: string): string {
  return `${tenant.replace(/[^\w-]/g, "_").slice(0, 32)}-${createHash("sha256").update(tenant).digest("hex").slice(0, 32)}`;
}

class Tenants {
  readonly #settings: Settings;
  readonly #logger: Logger;
  /** In the order of their last use. */
  readonly #instances = new Map<string, Instance>();
  readonly #stopping = new Map<string, Promise<void>>();

  constructor(settings: Settings, logger: Logger) {
    this.#settings = settings;
    this.#logger = logger;
  }

  instanceOf(tenant: string): Instance {
    const known = this.#instances.get(tenant);
    this.#instances.delete(tenant);
    this.#makeRoom();
    const instance = known?.alive ? known : this.#start(tenant);
    this.#instances.set(tenant, instance);
    return instance;
  }

  /** A call that its process did not outlive is made once more, as the bus would for a worker's. */
  async call(method: string, params: Call, again = true): Promise<unknown> {
    const tenant = params.tenant ?? "";
    while (this.#stopping.has(tenant)) await this.#stopping.get(tenant);
    try {
      return await this.instanceOf(tenant).call(method, params);
    } catch (error) {
      if (again && error instanceof PeerGone) return this.call(method, params, false);
      throw error;
    }
  }

  async stop(): Promise<void> {
    for (const [tenant, instance] of this.#instances) this.#stop(tenant, instance);
    await Promise.all(this.#stopping.values());
  }

  #start(tenant: string): Instance {
    const stateDir = tenant ? join(this.#settings.stateDir, "tenants", folderName(tenant)) : this.#settings.stateDir;
    // Without the first a plugin would use the files of a real OpenClaw. Some ask for neither it nor the folder, and use ~/.openclaw.
    const env = { OPENCLAW_STATE_DIR: stateDir, ...(tenant && { HOME: stateDir, USERPROFILE: stateDir }) };
    return new Instance({ ...this.#settings, stateDir }, env, this.#logger);
  }

  #makeRoom(): void {
    for (const [tenant, instance] of this.#instances) {
      if (this.#instances.size < maxInstances) return;
      if (instance.idle) this.#stop(tenant, instance);
    }
  }

  #stop(tenant: string, instance: Instance): void {
    this.#instances.delete(tenant);
    const stopped = instance.stop().finally(() => this.#stopping.delete(tenant));
    this.#stopping.set(tenant, stopped);
  }
}

/** Loads the plugin for the default tenant, and returns an engine that passes each call to its tenant's copy. */
export async function engineOfTenants(settings: Settings, logger: Logger): Promise<Engine> {
  const tenants = new Tenants(settings, logger);
  const { info, methods, warnings } = await tenants.instanceOf("").loaded;
  for (const warning of warnings) logger.warn(warning);
  const passed = Object.fromEntries(methods.map((method) => [method, (params: Call) => tenants.call(method, params)]));
  return {
    ...(passed as unknown as Engine),
    info,
    // On a durable turn OpenClaw calls neither ingest nor afterTurn, so plugins may store there what commitTurn stores.
    ingest() {},
    ingestBatch() {},
    dispose: () => tenants.stop(),
  };
}
