// Sends an agent's model calls to a gateway, each with the base URL that it was meant for.
// Node preloads this into every process under the agent, and it acts only in the agent's own.
"use strict";

const { existsSync, readdirSync, realpathSync } = require("fs");
const { basename, dirname, join } = require("path");
const { pathToFileURL } = require("url");

const run = JSON.parse(process.env.TURNPIPE_REDIRECT || "{}");
const modelRoute = /\/(chat\/completions|responses|v1\/messages|v1\/messages\/count_tokens)$/;
const installed = Symbol.for("turnpipe.redirect");

/** Returns where a request goes instead, if it calls a model. */
function reroute(address) {
  const url = URL.canParse(address) && new URL(address);
  const route = url && modelRoute.exec(url.pathname);
  if (!route || url.href.startsWith(run.base)) return undefined;
  return { url: run.base + route[0] + url.search, provider: url.origin + url.pathname.slice(0, route.index) };
}

function redirectFetch(fetch) {
  const redirected = (input, init) => {
    const request = input && input.url ? input : undefined;
    const options = Object.assign(request ? { method: request.method, headers: request.headers } : {}, init);
    const target = /^post$/i.test(options.method) && reroute(String(request ? request.url : input));
    if (!target) return fetch(input, init);
    options.headers = [...new Headers(options.headers), ["x-run-provider", target.provider]];
    return fetch(request ? new request.constructor(target.url, request) : target.url, options);
  };
  return Object.assign(redirected, fetch);
}

/** The gateway declines a WebSocket, and the agent then falls back on HTTP. */
function redirectWebSocket(WebSocket) {
  return new Proxy(WebSocket, {
    construct(original, [address, ...rest], derived) {
      const target = reroute(String(address));
      return Reflect.construct(original, [target ? target.url.replace(/^http/, "ws") : address, ...rest], derived);
    },
  });
}

/** Wraps a global, and whatever the agent replaces it with later. */
function wrapGlobal(name, wrap) {
  let wrapped = globalThis[name] && wrap(globalThis[name]);
  Object.defineProperty(globalThis, name, {
    configurable: true,
    get: () => wrapped,
    set(value) {
      wrapped = value && wrap(value);
    },
  });
}

function install() {
  if (!run.base || globalThis[installed]) return;
  globalThis[installed] = true;
  wrapGlobal("fetch", redirectFetch);
  wrapGlobal("WebSocket", redirectWebSocket);
}

/** qwen-code calls the fetch of its own copy of undici. This import is ahead of the agent's. */
function installInBundle(main) {
  const chunks = join(dirname(main), "chunks");
  for (const name of existsSync(chunks) ? readdirSync(chunks) : []) {
    if (!/^undici-.*\.js$/.test(name)) continue;
    import(pathToFileURL(join(chunks, name)).href).then(({ default: undici }) => {
      if (undici && undici.fetch) undici.fetch = redirectFetch(undici.fetch);
    });
  }
}

const main = process.argv[1] && existsSync(process.argv[1]) ? realpathSync(process.argv[1]) : "";
if (run.program && main.includes(run.program) && !globalThis[installed]) {
  install();
  installInBundle(main);
  // A sub-agent of pi's is another process, which needs the provider that its parent was given.
  const isSubagent = /^-/.test(process.argv[2]) && !process.argv.some((arg) => arg.endsWith(basename(__filename)));
  if (run.provider && isSubagent) process.argv.splice(2, 0, "--extension", __filename);
}

// pi also loads this as an extension, which its standalone build needs.
module.exports = (pi) => {
  install();
  if (run.provider) pi.registerProvider("turnpipe", run.provider);
};
