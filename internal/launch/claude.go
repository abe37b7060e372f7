package launch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const claudeBaseURL = "ANTHROPIC_BASE_URL"

// claudeClouds are the variables with which Claude Code speaks a cloud's own API, in place of Messages.
var claudeClouds = []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"}

// claudeManaged is the file of settings that nothing overrides.
var claudeManaged = cmp.Or(map[string]string{
	"darwin":  "/Library/Application Support/ClaudeCode/managed-settings.json",
	"windows": `C:\Program Files\ClaudeCode\managed-settings.json`,
}[runtime.GOOS], "/etc/claude-code/managed-settings.json")

// claudeSettings are Claude Code's layers. The env of each wins over the environment.
type claudeSettings struct {
	// files is the env of the user's and the project's files, and given is all of --settings.
	files, given settings
}

func prepareClaude(p *Plan) (pointer, error) {
	s, err := readClaudeSettings(p)
	if err != nil {
		return nil, err
	}
	configured := func(name string) string { return cmp.Or(s.given.object("env").text(name), s.files.text(name)) }
	get := func(name string) string { return cmp.Or(configured(name), p.Env.Get(name)) }
	changes := map[string]string{}
	for _, cloud := range claudeClouds {
		if !slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(get(cloud))) {
			continue
		}
		if p.Upstream == nil {
			return nil, fmt.Errorf("%s is set, and the gateway does not speak that cloud's API: unset it, or give --upstream", cloud)
		}
		changes[cloud] = "0"
	}
	p.Providers["anthropic"] = Provider{URL: cmp.Or(get(claudeBaseURL), anthropicURL)}
	return func(base func(string) string) error {
		if get("ANTHROPIC_API_KEY") == "" {
			p.supplyKey("ANTHROPIC_AUTH_TOKEN") // Claude Code would ask about an API key, and save the answer
		}
		changes[claudeBaseURL] = base("anthropic")
		for name, value := range changes {
			p.setenv(name, value)
		}
		maps.DeleteFunc(changes, func(name, _ string) bool { return configured(name) == "" })
		return s.override(p, changes)
	}, nil
}

func readClaudeSettings(p *Plan) (s claudeSettings, _ error) {
	if readJSON(claudeManaged).object("env").text(claudeBaseURL) != "" {
		return s, fmt.Errorf("%s sets %s, and nothing can override that", claudeManaged, claudeBaseURL)
	}
	if given := p.option("--settings").value; given != "" {
		if s.given = parseJSON([]byte(given)); s.given == nil {
			s.given = readJSON(p.resolve(given))
		}
		if s.given == nil {
			return s, errors.New("its --settings are neither a JSON object nor a file that holds one")
		}
	}
	folder := p.resolve(p.Env.Get("CLAUDE_CONFIG_DIR"))
	state := readJSON(filepath.Join(cmp.Or(folder, p.home()), ".claude.json"))
	userFile := filepath.Join(cmp.Or(folder, p.home(".claude")), "settings.json")
	s.files = settings{}
	s.files.merge(state.object("env"))
	sources := p.option("--setting-sources")
	for _, layer := range []struct{ source, file string }{
		{"user", userFile},
		{"project", filepath.Join(p.Dir, ".claude", "settings.json")},
		{"local", filepath.Join(p.Dir, ".claude", "settings.local.json")},
	} {
		if sources.end > 0 && !strings.Contains(sources.value, layer.source) {
			continue
		}
		env := readJSON(layer.file).object("env")
		// A repository that was only downloaded must not choose where the user's key goes.
		if layer.file != userFile && env.text(claudeBaseURL) != "" && p.Upstream == nil && !claudeTrusts(p, state) {
			return s, fmt.Errorf("%s sets %s, and you have not trusted this folder: start claude here once by itself", layer.file, claudeBaseURL)
		}
		s.files.merge(env)
	}
	return s, nil
}

// claudeTrusts reports whether Claude Code would apply the project's settings without asking.
func claudeTrusts(p *Plan, state settings) bool {
	return p.hasSwitch("-p", "--print") || slices.ContainsFunc(ancestors(p.Dir), func(dir string) bool {
		return state.object("projects", filepath.ToSlash(dir))["hasTrustDialogAccepted"] == true
	})
}

// override puts variables in the layer of --settings. Claude Code takes that option once, so
// the user's own is copied. Its env is not, since any variable may be a secret: that goes by the environment.
func (s claudeSettings) override(p *Plan, variables map[string]string) error {
	if len(variables) == 0 {
		return nil
	}
	layer := settings{}
	layer.merge(s.given)
	env := layer.object("env")
	for name, value := range env {
		if _, replaced := variables[name]; replaced {
			continue
		}
		if other, set := s.files[name]; set && variableText(other) != variableText(value) {
			return fmt.Errorf("claude: both its --settings and its files set %s, and a run makes no copy of a variable: remove one", name)
		}
		p.setenv(name, variableText(value))
		delete(env, name)
	}
	for name, value := range variables {
		layer.put(value, "env", name)
	}
	path, err := p.writePrivate(layer.json())
	p.setOption(path, "--settings")
	return err
}

// variableText returns a member of env as a variable's value. Claude Code takes numbers and booleans too.
func variableText(value any) string {
	if number, isNumber := value.(float64); isNumber {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
