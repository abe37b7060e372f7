package node

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPluginsAreReadAsTheyWereTyped(t *testing.T) {
	c, err := load(t, `
plugins:
  ledger: &ledger
    command: [./ledger, --port, 080, 1.10, yes, null, "", two words]
    dir: engines
    env: {GOMAXPROCS: 2, lower_case: 1.50, EMPTY: , UNSET: null}
  Copy: *ledger
  plain: {Command: window, dir: null, env: }
  rooted: {command: [/opt/my engine], dir: /srv}
`, nil)
	require.NoError(t, err)
	folder := filepath.Dir(c.File)
	ledger := Command{
		Args: []string{"./ledger", "--port", "080", "1.10", "yes", "null", "", "two words"},
		Dir:  filepath.Join(folder, "engines"), Env: []string{"GOMAXPROCS=2", "lower_case=1.50", "EMPTY=", "UNSET="},
	}
	assert.Equal(t, map[string]Command{
		"ledger": ledger, "Copy": ledger,
		"plain": {Args: []string{"window"}, Dir: folder}, "rooted": {Args: []string{"/opt/my engine"}, Dir: "/srv"},
	}, c.Commands)
}

func TestABadPluginIsRefusedWithItsLineAndCause(t *testing.T) {
	for plugins, want := range map[string]string{
		"[a]":                             "plugins must be a mapping",
		"a: ./engine":                     "a plugin must be a mapping",
		"a:":                              `the plugin "a" has no command`,
		"a: {command: }":                  `the plugin "a" has no command`,
		"a: {command: []}":                `the plugin "a" has no command`,
		`a: {command: ""}`:                `the plugin "a" has no command`,
		"a: {command: ./a --data}":        "command must be a list",
		"a: {command: [a, [b]]}":          "command must be a list",
		"a: {command: {a: b}}":            "command must be a list",
		"a: {command: a, args: []}":       `unknown key "args"`,
		"a: {command: a, dir: [b]}":       "dir must be a single value",
		"a: {env: [A=b]}":                 "env must be a mapping",
		"a: {env: {A: [b]}}":              "A must be a single value",
		"a: {env: {A=b}}":                 `"A=b" is no variable's name`,
		"a: {env: {PIPELINE_BUS_URL: x}}": "the gateway sets PIPELINE_BUS_URL",
		"a.b: {command: a}":               `the id "a.b" must have`,
		"legacy: {command: a}":            "the id legacy is reserved",
		"{a: {command: a}, a: {}}":        `the key "a" is on line 2 already`,
	} {
		_, err := load(t, "plugins:\n  "+plugins, nil)
		assert.ErrorContains(t, err, "line 2: "+want, plugins)
	}
}
