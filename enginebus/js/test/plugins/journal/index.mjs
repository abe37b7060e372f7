// Has the habits of published plugins: several built files, defaults in its schema, and probing for what the host has.
import { Journal } from "./lib/journal.mjs";

export default {
  id: "journal",
  register(api) {
    const log = api.runtime.logging?.getChildLogger?.({ plugin: "journal" }) ?? api.logger;
    if (api.runtime.logging.shouldLogVerbose()) log.debug("registering");
    api.session?.controls?.registerSessionAction?.({ id: "journal-status" });
    api.lifecycle?.onDispose?.(() => {});
    api.registerContextEngine("journal", async () => new Journal(api.pluginConfig, api.runtime.llm));
    log.info("the journal is open");
  },
};
