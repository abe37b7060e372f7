import { openStore } from "openclaw/plugin-sdk/sqlite";

export default (api) => api.registerContextEngine("needy", () => openStore());
