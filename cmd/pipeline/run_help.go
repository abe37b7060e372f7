package main

// runHelp is the reference for pipeline run. docs/guides/agents.md sends its readers here.
const runHelp = `Run an agent, or any program that calls a model, through a gateway, and exit as it does.

Its requests go on to the provider that it would have used, with its own credentials,
or else to --upstream. None of its settings are changed.

Which gateway:
  The one that has the data folder. If there is none, one is started on the usual ports or
  on free ones, writes its output to run/gateway.log there, and stops after its last run.
  It keeps the proxy and certificate variables of the run that started it. A gateway with
  tokens needs an admin's in PIPELINE_TOKEN, and the agent must trust one with HTTPS.

  Every flag and variable of serve works here. --upstream, --upstream-*, --summary-*,
  --max-retry-wait, --model and the prompt sizes apply to this run alone. The others must
  match a gateway that is already running. If --config has an upstream or backends, they
  answer this run. To use a running gateway's backends, give its own URL as --upstream.

  The command gets base URLs of its own, /run/<id>/<provider>/auto, which need no token and
  end with the run. Routes other than chat, Messages and Responses reach the provider
  unrecorded. A run inside another run uses the outer one's providers, and is recorded once.

Agents:
  An agent is recognised by its name, path or npm package, also after npx, npm exec, pnpm dlx,
  bunx or node. For a wrapper, which must pass its arguments on, give --agent NAME or other.

  claude    Its provider is ANTHROPIC_BASE_URL, from its settings or the environment, or else
            Anthropic. The run sets that variable, and --settings if a settings file has it.
  codex     Its provider is from config.toml, its profile and -c, or else OpenAI, or ChatGPT
            for a request with that login. The run redirects it with -c.
  opencode  Its providers are from its config files, logins and catalogue. The run redirects
            each through OPENCODE_CONFIG_CONTENT.
  pi, qwen  The run preloads a script through NODE_OPTIONS, which redirects each of the agent's
            calls to a model and does nothing in other programs.
  others    The run reads and sets OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL and
            ANTHROPIC_API_URL. It also reads ./.env and ./.env.local, and assumes that the
            program loads them. Without any, the providers are OpenAI and Anthropic.

Calls that are not recorded:
  Agents other than claude and codex call Bedrock, Vertex, Gemini and the like directly. pi does
  so even with --upstream, unless --model is given too. opencode calls a provider directly if it
  works out the URL by itself, as for Azure and Copilot, and the run names those at its start.
  If no call came through the gateway, the run says so at its end.

A run is refused if:
  - Claude Code is on Bedrock, Vertex or Foundry, or Codex on Bedrock, without --upstream.
  - Claude Code's base URL is set by managed settings, or by a project that you have not trusted.
  - Your own --settings for Claude Code have an env variable that a settings file sets differently.
    The run passes that env by the environment. It copies the rest to memory on Linux, and
    elsewhere to a private file in run/, which the next run removes if this one is killed.
  - Without --upstream, .env and .env.local give different base URLs, or one that cannot be read,
    or the environment has an OPENAI_API_KEY or ANTHROPIC_API_KEY that the file with the URL lacks.

Signals and failures:
  The run ends as the command does, by its status or its signal, or with 127 if it is not found.
  SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 and SIGCONT reach the command once, and never
  the gateway. Ctrl-Z stops both run and command, and fg continues both. An idle /bin/sh in the
  process group shows the run which signals the command already has. Without /bin/sh, a signal
  for the group can arrive twice, and a foreground run does not pass on SIGINT or SIGQUIT from kill.

  If the run is killed, other runs go on, and on Linux its command gets SIGTERM. If the gateway
  is killed, a run starts it again at the same address, or waits if it was a pipeline serve.`
