package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// codexLocalPorts are those of the built-in providers that run on the user's machine.
var codexLocalPorts = map[string]string{"ollama": "11434", "lmstudio": "1234"}

// prepareCodex keeps the provider's id where it can, since Codex resumes only the sessions that have it.
func prepareCodex(p *Plan) (pointer, error) {
	home := cmp.Or(p.resolve(p.Env.Get("CODEX_HOME")), p.home(".codex"))
	config := readCodexConfig(p, home)
	id := cmp.Or(config.text("model_provider"), "openai")
	if p.hasSwitch("--oss") {
		if id = cmp.Or(p.option("--local-provider").value, config.text("oss_provider")); id == "" {
			return nil, errors.New("its --oss needs --local-provider here, to know where the requests go")
		}
	}
	custom := config.object("model_providers", id)
	signedIn := exists(filepath.Join(home, "auth.json")) || p.Env.Get("CODEX_API_KEY") != "" ||
		slices.Contains([]string{"keyring", "auto"}, config.text("cli_auth_credentials_store"))

	var given string
	var point func(base string)
	switch port := codexLocalPorts[id]; {
	case port != "":
		given = cmp.Or(p.Env.Get("CODEX_OSS_BASE_URL"), "http://localhost:"+cmp.Or(p.Env.Get("CODEX_OSS_PORT"), port)+"/v1")
		point = func(base string) { p.setenv("CODEX_OSS_BASE_URL", base) }
	case id == "openai" && (signedIn || p.Upstream == nil || p.Upstream.ClientKey):
		given = config.text("openai_base_url")
		point = func(base string) { overrideCodex(p, "openai_base_url", base) }
	case id != "openai" && custom != nil && custom["aws"] == nil:
		given = custom.text("base_url")
		point = func(base string) {
			overrideCodex(p, "model_providers."+id+".base_url", base)
			if name := custom.text("env_key"); name != "" {
				p.supplyKey(name)
			}
		}
	case p.Upstream != nil:
		point = func(base string) {
			overrideCodex(p, "model_provider", ownProvider)
			overrideCodex(p, "model_providers."+ownProvider+".name", "Turnpipe")
			overrideCodex(p, "model_providers."+ownProvider+".base_url", base)
		}
	default:
		return nil, fmt.Errorf("the gateway cannot stand in for its provider %q: choose another, or give --upstream", id)
	}
	p.Providers["openai"] = Provider{URL: cmp.Or(given, openAIURL), AccountURL: cmp.Or(given, chatGPTURL)}
	return func(base func(string) string) error {
		point(base("openai"))
		return nil
	}, nil
}

// readCodexConfig leaves out the project's files, in which Codex ignores a provider.
func readCodexConfig(p *Plan, home string) settings {
	config := settings{}
	read := func(path string) {
		var file map[string]any
		_, _ = toml.DecodeFile(path, &file) // Codex says best what is wrong with it
		config.merge(file)
	}
	read("/etc/codex/config.toml")
	if !p.hasSwitch("--ignore-user-config") {
		read(filepath.Join(home, "config.toml"))
	}
	if profile := cmp.Or(p.option("-p", "--profile").value, config.text("profile")); profile != "" {
		config.merge(config.object("profiles", profile))
		read(filepath.Join(home, profile+".config.toml"))
	}
	for _, override := range p.options("-c", "--config") {
		key, text, _ := strings.Cut(override.value, "=")
		parsed := map[string]any{"value": strings.Trim(text, ` "'`)}
		_, _ = toml.Decode("value = "+text, &parsed) // what is not TOML stays text
		layer := settings{}
		layer.put(parsed["value"], strings.Split(strings.TrimSpace(key), ".")...)
		config.merge(layer)
	}
	return config
}

// overrideCodex puts a setting after the user's last one. So it wins, and belongs to the same subcommand.
func overrideCodex(p *Plan, key, value string) {
	at := max(p.own, p.option("-c", "--config").end)
	p.Args = slices.Insert(p.Args, at, "-c", key+"="+value)
}
