package launch

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests open no connection: every URL is only a value.
const runURL = "http://127.0.0.1:1/run/ID"

// user is a home folder, with the working folder project in it.
type user struct {
	files    map[string]string
	env      []string
	upstream *Upstream
}

func (u user) prepare(t *testing.T, args ...string) (*Plan, error) {
	home := t.TempDir()
	for name, content := range u.files {
		path := filepath.Join(home, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(content, "HOME", filepath.ToSlash(home))), 0o600))
	}
	before := contents(t, home)
	t.Cleanup(func() { assert.Equal(t, before, contents(t, home), "the user's files") })
	env := append([]string{homeVariable + "=" + home}, u.env...)
	p, err := Prepare(Command{Args: args, Env: env, Dir: filepath.Join(home, "project"), Upstream: u.upstream, Folder: t.TempDir()})
	if err == nil {
		err = p.Point(runURL)
	}
	return p, err
}

func (u user) run(t *testing.T, line string) *Plan {
	t.Helper()
	p, err := u.prepare(t, strings.Fields(line)...)
	require.NoError(t, err)
	return p
}

func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		found[path] = string(content)
		return err
	}))
	return found
}

func TestAnAgentIsKnownHoweverItIsStarted(t *testing.T) {
	for line, want := range map[string]struct {
		agent string
		own   int
	}{
		"claude -p hi":                                 {"claude", 1},
		`C:\npm\Claude.CMD`:                            {"claude", 1},
		"/opt/bin/codex exec":                          {"codex", 1},
		"npx -y @openai/codex@latest exec":             {"codex", 3},
		"npx -p opencode-ai opencode run":              {"opencode", 4},
		"npm exec @qwen-code/qwen-code -- -p hi":       {"qwen", 4},
		"pnpm dlx opencode-ai@1.19.5":                  {"opencode", 3},
		"node node_modules/@openai/codex/bin/codex.js": {"codex", 2},
		"node app.js claude":                           {"other", 2},
		"python pi":                                    {"other", 1},
		"node":                                         {"other", 1},
	} {
		agent, own, err := identify(strings.Fields(line), "")
		require.NoError(t, err)
		assert.Equal(t, want.agent, agent.name, line)
		assert.Equal(t, want.own, own, line)
	}
	agent, _, err := identify([]string{"./wrapper"}, "pi")
	require.NoError(t, err)
	assert.Equal(t, "pi", agent.name)
	_, own, err := identify(strings.Fields("nice -n 5 codex exec"), "codex")
	require.NoError(t, err)
	assert.Equal(t, 4, own)
}

func TestAnyOtherProgramGetsTheUsualVariables(t *testing.T) {
	p := user{env: []string{"https_proxy=http://proxy.test", "NO_PROXY=inside.test"}}.run(t, "python app.py")
	assert.Equal(t, map[string]Provider{"openai": {URL: "https://api.openai.com/v1"}, "anthropic": {URL: "https://api.anthropic.com/v1"}}, p.Providers)
	assert.Equal(t, runURL+"/openai/auto/v1", p.Env.Get("OPENAI_BASE_URL"))
	assert.Equal(t, runURL+"/anthropic/auto", p.Env.Get("ANTHROPIC_BASE_URL"))
	assert.Equal(t, "inside.test,127.0.0.1", p.Env.Get("no_proxy"))
	assert.Empty(t, p.Env.Get("OPENAI_API_KEY"))

	p = user{env: []string{"ANTHROPIC_API_KEY=own"}, upstream: &Upstream{}}.run(t, "python app.py")
	assert.Equal(t, placeholderKey, p.Env.Get("OPENAI_API_KEY"))
	assert.Equal(t, "own", p.Env.Get("ANTHROPIC_API_KEY"))
}

func TestClaudeCode(t *testing.T) {
	p := user{}.run(t, "claude --continue")
	assert.Equal(t, "https://api.anthropic.com", p.Providers["anthropic"].URL)
	assert.Equal(t, []string{"claude", "--continue"}, p.Args)
	assert.Equal(t, runURL+"/anthropic/auto", p.Env.Get(claudeBaseURL))
	assert.Empty(t, p.Env.Get("ANTHROPIC_AUTH_TOKEN"), "it would replace a subscription")

	u := user{env: []string{claudeBaseURL + "=http://env.test"}, files: map[string]string{
		".claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "http://user.test"}}`,
		"project/given.json":    `{"model": "m", "env": {"ANTHROPIC_BASE_URL": "http://given.test", "ANTHROPIC_AUTH_TOKEN": "sk-secret"}}`,
	}}
	assert.Equal(t, "http://user.test", u.run(t, "claude").Providers["anthropic"].URL)
	assert.Equal(t, "http://env.test", u.run(t, "claude --setting-sources project").Providers["anthropic"].URL)
	p = u.run(t, "claude -p --settings=given.json hi")
	assert.Equal(t, "http://given.test", p.Providers["anthropic"].URL)
	layer := p.Args[3]
	assert.Equal(t, []string{"claude", "-p", "--settings", layer, "hi"}, p.Args)
	assert.JSONEq(t, `{"model": "m", "env": {"ANTHROPIC_BASE_URL": "`+runURL+`/anthropic/auto"}}`, string(readJSON(layer).json()))
	assert.Equal(t, "sk-secret", p.Env.Get("ANTHROPIC_AUTH_TOKEN"))
	require.NoError(t, p.Close())
	assert.NoFileExists(t, layer)
}

func TestOnlyATrustedProjectChoosesClaudeCodesProvider(t *testing.T) {
	u := user{files: map[string]string{"project/.claude/settings.json": `{"env": {"ANTHROPIC_BASE_URL": "http://project.test"}}`}}
	_, err := u.prepare(t, "claude")
	require.ErrorContains(t, err, "you have not trusted this folder")
	u.files[".claude.json"] = `{"projects": {"HOME/project": {"hasTrustDialogAccepted": true}}}`
	assert.Equal(t, "http://project.test", u.run(t, "claude").Providers["anthropic"].URL)
}

func TestClaudeCodeOnACloudNeedsAnUpstream(t *testing.T) {
	u := user{env: []string{"CLAUDE_CODE_USE_BEDROCK=1"}}
	_, err := u.prepare(t, "claude")
	require.ErrorContains(t, err, "CLAUDE_CODE_USE_BEDROCK is set")
	u.upstream = &Upstream{}
	p := u.run(t, "claude")
	assert.Equal(t, "0", p.Env.Get("CLAUDE_CODE_USE_BEDROCK"))
	assert.Equal(t, placeholderKey, p.Env.Get("ANTHROPIC_AUTH_TOKEN"))
}

func TestCodex(t *testing.T) {
	const base = runURL + "/openai/auto"
	p := user{}.run(t, "codex exec hi")
	assert.Equal(t, Provider{"https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex"}, p.Providers["openai"])
	assert.Equal(t, "codex -c openai_base_url="+base+" exec hi", strings.Join(p.Args, " "))

	u := user{files: map[string]string{
		".codex/config.toml":      "model_provider = 'a'\n[model_providers.a]\nbase_url = 'http://a.test/v1'\nenv_key = 'A_KEY'",
		".codex/work.config.toml": "model_provider = 'openai'\nopenai_base_url = 'http://work.test'",
	}}
	assert.Equal(t, "http://a.test/v1", u.run(t, "codex").Providers["openai"].URL)
	assert.Equal(t, Provider{"http://work.test", "http://work.test"}, u.run(t, "codex -p work").Providers["openai"])
	assert.Equal(t, "http://localhost:1234/v1", u.run(t, "codex --oss --local-provider lmstudio").Providers["openai"].URL)
	p = u.run(t, `codex exec -c model_providers.a.base_url="http://b.test" -- -c`)
	assert.Equal(t, "http://b.test", p.Providers["openai"].URL)
	assert.Equal(t, []string{"-c", "model_providers.a.base_url=" + base, "--", "-c"}, p.Args[4:])
	_, err := u.prepare(t, "codex", "-c", "model_provider=amazon-bedrock")
	require.ErrorContains(t, err, `cannot stand in for its provider "amazon-bedrock"`)

	u.upstream = &Upstream{}
	assert.Equal(t, placeholderKey, u.run(t, "codex").Env.Get("A_KEY"))
	assert.Contains(t, user{upstream: &Upstream{}}.run(t, "codex").Args, "model_provider=turnpipe")
}

func TestOpencode(t *testing.T) {
	u := user{env: []string{"HOST=env.test", "LISTED_KEY=k", opencodeContent + `={"theme":"dark"}`}, files: map[string]string{
		".config/opencode/opencode.jsonc": `{"provider": { // the user's
			"a": {"options": {"baseURL": "http://{env:HOST}/v1", "apiKey": "sk-secret",}},
			"b": {"options": {"baseURL": "http://user.test"}}}, "disabled_providers": ["opencode"]}`,
		"project/opencode.json":           `{"provider": {"b": {"options": {"baseURL": "{file:url}"}}}}`,
		"project/url":                     "http://file.test\n",
		".local/share/opencode/auth.json": `{"openai": {"type": "oauth"}, "google": {"type": "api"}}`,
		".cache/opencode/models.json":     `{"listed": {"env": ["LISTED_KEY"], "api": "http://listed.test"}, "unused": {"env": ["NONE"], "api": "http://unused.test"}}`,
	}}
	p := u.run(t, "opencode")
	layer, found := parseJSON([]byte(p.Env.Get(opencodeContent))), map[string]Provider{}
	for id := range layer.object("provider") {
		name, _, _ := strings.Cut(strings.TrimPrefix(layer.object("provider", id, "options").text("baseURL"), runURL+"/"), "/")
		found[id] = p.Providers[name]
	}
	assert.Equal(t, map[string]Provider{
		"a": {URL: "http://env.test/v1"}, "b": {URL: "http://file.test"}, "listed": {URL: "http://listed.test"}, "openai": {openAIURL, chatGPTURL},
	}, found)
	assert.Equal(t, []string{"opencode's provider google does not go through the gateway"}, p.Notes)
	assert.Equal(t, "dark", layer.text("theme"))
	assert.NotContains(t, p.Env.Get(opencodeContent), "sk-secret")

	u.upstream = &Upstream{API: "anthropic", Model: "m", Window: 8000}
	layer = parseJSON([]byte(u.run(t, "opencode").Env.Get(opencodeContent)))
	assert.Equal(t, "turnpipe/m", layer.text("model"))
	assert.Contains(t, layer.object("provider", "google", "options").text("baseURL"), runURL, "nothing goes past an upstream")
}

func TestPiAndQwenKeepTheirOwnURLs(t *testing.T) {
	u := user{env: []string{"NODE_OPTIONS=--no-warnings", "OPENAI_BASE_URL=http://own.test"}}
	for _, line := range []string{"pi -p hi", "qwen -p hi"} {
		p := u.run(t, line)
		assert.Regexp(t, `^--no-warnings --require ".+\.cjs"$`, p.Env.Get("NODE_OPTIONS"))
		assert.Equal(t, "http://own.test", p.Env.Get("OPENAI_BASE_URL"))
		assert.Equal(t, map[string]Provider{anyProvider: {}}, p.Providers)
	}
	assert.Equal(t, []string{"pi", "install", "x"}, u.run(t, "pi install x").Args)
	assert.Contains(t, u.run(t, "qwen --auth-type gemini").Notes[0], "gemini does not go through")

	u.upstream = &Upstream{API: "openai", Model: "m", Window: 8000}
	assert.Regexp(t, `^pi --provider turnpipe --extension \S+ --model m hi$`, strings.Join(u.run(t, "pi --model other hi").Args, " "))
	assert.Equal(t, "qwen --auth-type openai --model m hi", strings.Join(u.run(t, "qwen -m other hi").Args, " "))
}
