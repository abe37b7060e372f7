package launch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const opencodeContent = "OPENCODE_CONFIG_CONTENT"

// opencodePackages are the SDKs that opencode speaks each API with.
var opencodePackages = map[string]string{"openai": "@ai-sdk/openai-compatible", "anthropic": "@ai-sdk/anthropic", "responses": "@ai-sdk/openai"}

// opencodeBuiltIn fills in opencode's catalogue, which leaves out a URL that the provider's
// SDK knows, and which is not on disk before opencode's first start.
var opencodeBuiltIn = map[string]struct{ url, variable string }{
	"anthropic":  {anthropicURL + "/v1", "ANTHROPIC_API_KEY"},
	"openai":     {openAIURL, "OPENAI_API_KEY"},
	"opencode":   {"https://opencode.ai/zen/v1", "OPENCODE_API_KEY"},
	"openrouter": {"https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"},
	"groq":       {"https://api.groq.com/openai/v1", "GROQ_API_KEY"},
	"mistral":    {"https://api.mistral.ai/v1", "MISTRAL_API_KEY"},
	"xai":        {"https://api.x.ai/v1", "XAI_API_KEY"},
}

// opencodeSettings are opencode's merged config, its catalogue of providers, and the logins to them.
type opencodeSettings struct{ config, catalogue, logins settings }

// prepareOpencode gives each provider in use a base URL, in the layer of config that wins over the files.
func prepareOpencode(p *Plan) (pointer, error) {
	layer := parseJSON([]byte(cmp.Or(p.Env.Get(opencodeContent), "{}")))
	if layer == nil {
		return nil, errors.New(opencodeContent + " is no JSON object")
	}
	s := readOpencodeSettings(p)
	names := map[string]string{}
	for i, id := range s.providersInUse(p) {
		provider, known := s.provider(p, id)
		if !known && p.Upstream == nil {
			p.note("opencode's provider %s does not go through the gateway", id)
			continue
		}
		names[id] = fmt.Sprint("p", i) // an id can be any text
		p.Providers[names[id]] = provider
	}
	if p.Upstream != nil {
		p.Providers[ownProvider] = Provider{}
	}
	return func(base func(string) string) error {
		// No /v1 follows, since opencode's ChatGPT login sends whatever has /v1/responses straight to ChatGPT.
		for id, name := range names {
			layer.put(base(name), "provider", id, "options", "baseURL")
		}
		if u := p.Upstream; u != nil && u.Model != "" {
			layer.put(settings{
				"npm": opencodePackages[u.API], "options": settings{"baseURL": base(ownProvider), "apiKey": placeholderKey},
				"models": settings{u.Model: settings{"limit": settings{"context": u.Window, "output": replyTokens(u.Window)}}},
			}, "provider", ownProvider)
			layer["model"] = ownProvider + "/" + u.Model
			layer["small_model"] = layer["model"]
			if enabled, limited := s.config["enabled_providers"].([]any); limited {
				layer["enabled_providers"] = append(enabled, ownProvider)
			}
		}
		p.setenv(opencodeContent, string(layer.json()))
		return nil
	}, nil
}

// replyTokens is the longest reply to tell an agent of, for a model of which only the window is known.
func replyTokens(window int) int { return min(window/4, 16_384) }

func readOpencodeSettings(p *Plan) opencodeSettings {
	folder := func(variable, fallback string) string {
		return filepath.Join(cmp.Or(p.Env.Get(variable), p.home(fallback)), "opencode")
	}
	inEach := func(dirs ...string) (files []string) {
		for _, dir := range dirs {
			files = append(files, filepath.Join(dir, "opencode.json"), filepath.Join(dir, "opencode.jsonc"))
		}
		return files
	}
	global, project := folder("XDG_CONFIG_HOME", ".config"), opencodeProject(p)
	files := slices.Concat([]string{filepath.Join(global, "config.json")}, inEach(global), []string{p.resolve(p.Env.Get("OPENCODE_CONFIG"))})
	for _, dir := range slices.Backward(project) {
		files = append(files, inEach(dir)...)
	}
	for _, dir := range append(project, p.home()) {
		files = append(files, inEach(filepath.Join(dir, ".opencode"))...)
	}
	if dir := p.Env.Get("OPENCODE_CONFIG_DIR"); dir != "" {
		files = append(files, inEach(p.resolve(dir))...)
	}
	config := settings{}
	for _, file := range files {
		text, _ := os.ReadFile(file) // most are not there
		config.merge(parseOpencodeConfig(p, text, filepath.Dir(file)))
	}
	config.merge(parseOpencodeConfig(p, []byte(p.Env.Get(opencodeContent)), p.Dir))
	return opencodeSettings{
		config:    config,
		catalogue: readJSON(cmp.Or(p.Env.Get("OPENCODE_MODELS_PATH"), filepath.Join(folder("XDG_CACHE_HOME", ".cache"), "models.json"))),
		logins:    readJSON(filepath.Join(folder("XDG_DATA_HOME", ".local/share"), "auth.json")),
	}
}

// opencodeProject returns the folders from the one that opencode works in up to its repository's root.
func opencodeProject(p *Plan) []string {
	if off := p.Env.Get("OPENCODE_DISABLE_PROJECT_CONFIG"); off == "1" || off == "true" {
		return nil
	}
	dir := p.resolve(p.option("--dir").value)
	if dir == "" && p.own < len(p.Args) && !p.hasSubcommand("run", "serve", "web", "acp") && exists(p.resolve(p.Args[p.own])) {
		dir = p.resolve(p.Args[p.own])
	}
	dirs := ancestors(cmp.Or(dir, p.Dir))
	if root := slices.IndexFunc(dirs, func(dir string) bool { return exists(filepath.Join(dir, ".git")) }); root >= 0 {
		return dirs[:root+1]
	}
	return dirs
}

var opencodeReference = regexp.MustCompile(`\{(env|file):([^}]+)\}`)

// parseOpencodeConfig fills in the references to variables, and to files relative to dir.
func parseOpencodeConfig(p *Plan, text []byte, dir string) settings {
	return parseJSON(opencodeReference.ReplaceAllFunc(text, func(reference []byte) []byte {
		parts := opencodeReference.FindStringSubmatch(string(reference))
		name := parts[2]
		if parts[1] == "env" {
			return []byte(p.Env.Get(name))
		}
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") {
			name = filepath.Join(dir, name)
		}
		content, _ := os.ReadFile(p.resolve(name)) // opencode reports one that is missing
		quoted, _ := json.Marshal(strings.TrimSpace(string(content)))
		return quoted[1 : len(quoted)-1]
	}))
}

// providersInUse leaves out the rest, because naming a provider in the config turns it on.
func (s opencodeSettings) providersInUse(p *Plan) []string {
	ids := slices.Concat([]string{"opencode"}, slices.Collect(maps.Keys(s.config.object("provider"))), slices.Collect(maps.Keys(s.logins)))
	for id, builtIn := range opencodeBuiltIn {
		if p.Env.Get(builtIn.variable) != "" {
			ids = append(ids, id)
		}
	}
	for id := range s.catalogue {
		variables, _ := s.catalogue.object(id)["env"].([]any)
		if slices.ContainsFunc(variables, func(name any) bool { return p.Env.Get(fmt.Sprint(name)) != "" }) {
			ids = append(ids, id)
		}
	}
	enabled, limited := s.config["enabled_providers"].([]any)
	disabled, _ := s.config["disabled_providers"].([]any)
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool {
		return limited && !slices.Contains(enabled, any(id)) || slices.Contains(disabled, any(id))
	})
}

// provider returns false for one whose URL opencode works out by itself, or that has several.
func (s opencodeSettings) provider(p *Plan, id string) (_ Provider, known bool) {
	own, listed := s.config.object("provider", id), s.catalogue.object(id)
	variable := map[string]string{"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}[id]
	url := own.object("options").text("baseURL")
	if url == "" {
		url = cmp.Or(own.text("api"), listed.text("api"), p.Env.Get(variable), opencodeBuiltIn[id].url)
		if hasOtherURL(own.object("models"), url) || hasOtherURL(listed.object("models"), url) {
			return Provider{}, false
		}
	}
	if url == "" || strings.Contains(url, "${") || strings.HasPrefix(id, "github-copilot") {
		return Provider{}, false
	}
	if id == "openai" && strings.HasSuffix(strings.TrimRight(url, "/"), "/v1") { // which its ChatGPT login replaces
		return Provider{URL: url, AccountURL: chatGPTURL}, true
	}
	return Provider{URL: url}, true
}

func hasOtherURL(models settings, url string) bool {
	for id := range models {
		if cmp.Or(models.object(id, "provider").text("api"), url) != url {
			return true
		}
	}
	return false
}
