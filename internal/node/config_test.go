package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/turn"
)

func load(t *testing.T, file string, env map[string]string, args ...string) (Config, error) {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
	flags := Flags()
	require.NoError(t, flags.Parse(append(args, "--config", path)))
	return LoadConfig(flags, func(name string) string { return env[name] })
}

func TestFlagsWinOverVariablesAndThoseOverTheFile(t *testing.T) {
	c, err := load(t, `
engine: file
summary-model: file
summary-guidance: file
data: state
keep-recent-tokens: 1
models:
  "qwen3:8b": {context-window: 32_768, compact-threshold: 62.5%}
  small: &small
    compact-threshold: off
    max-prompt-bytes: 1 MB
  same: *small
`, map[string]string{"PIPELINE_ENGINE": "env", "PIPELINE_SUMMARY_MODEL": "env", "PIPELINE_TOKEN": "secret\n"},
		"--engine=flag", "--keep-recent-tokens=7", "--listen=0.0.0.0:80")
	require.NoError(t, err)
	assert.Equal(t, []string{"flag", "env", "file", "secret"}, []string{c.Engines.Engine, c.Routes.Summary.Model, c.Routes.Summary.Guidance, c.Token})
	assert.Equal(t, filepath.Join(filepath.Dir(c.File), "state"), c.Data)
	small := turn.Limits{Window: 128_000, Guessed: true, Reserve: 20_000, KeepRecent: 7, MaxBytes: 1e6, Threshold: turn.Threshold{Off: true}}
	assert.Equal(t, map[string]turn.Limits{
		"qwen3:8b": {Window: 32_768, Reserve: 20_000, KeepRecent: 7, MaxBytes: 20 << 20, Threshold: turn.Threshold{Percent: 62.5}},
		"small":    small, "same": small,
	}, c.Routes.Models)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const plain = "context-window: 9000\nsummary-guidance: Keep 😀 and a/b\n"
	for _, file := range []string{
		plain,
		"\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"---\n# a comment\n" + plain + "upstream:\nmodels:\n---\n",
		"contextWindow: '9000'\nsummary_guidance: Keep 😀 and a/b",
		"{\n\t\"context-window\": 9000,\n\t\"summary-guidance\": \"Keep \\ud83d\\ude00 and a\\/b\"\n}",
		"\uFEFF\t{\"context-window\": 9000, \"summary-guidance\": \"Keep \\uD83D\\uDE00 and a/b\"}\r\n\t",
	} {
		c, err := load(t, file, nil)
		require.NoError(t, err, file)
		assert.Equal(t, 9000, c.Routes.Limits.Window, file)
		assert.Equal(t, "Keep 😀 and a/b", c.Routes.Summary.Guidance, file)
	}
}

func TestABadFileIsRefusedWithItsLineAndCause(t *testing.T) {
	for file, want := range map[string]string{
		"\nlisten-on: x":                              `line 2: unknown key "listen-on"`,
		"config: other.yaml":                          `unknown key "config"`,
		"models:\n  m:\n    listen: x":                `line 3: unknown key "listen"`,
		"models:\n  m: 8000":                          `line 2: the model "m" must be a mapping`,
		"max-waiting: 1\nmaxWaiting: 2":               `line 2: the key "maxWaiting" is on line 1 already`,
		"context-window: 128k":                        `line 1: context-window is "128k": it must be a whole number`,
		"context-window: 128.000":                     "whole number",
		"compact-threshold: 80":                       "a percentage such as 80%",
		"compact-threshold: 0.8":                      "a percentage such as 80%",
		"engine-timeout: 30":                          "with its unit",
		"max-request-bytes: 1GiB":                     "at most 128MiB",
		"upstream: [a, b]":                            "must be a single value",
		"{\"engine\": \"\\ud83d\\ude00\",\n\"x\": 1}": `line 2: unknown key "x"`,
		"- listen":                                    "the file must be a mapping",
		"sync: always\n---\nsync: periodic":           "line 2: a second document",
		"sync: always\n  engine: misplaced: x":        "line 2",
		"models:\n\tm:":                               "spaces, not tabs",
		"clients:\n  app: {header: X-Id}":             `line 2: unknown key "header"`,
		"clients:\n  app: {parent-header: X-Id}":      "needs a session-header",
		"clients:\n  app: {session-header: X Id}":     "the name of a header",
		"clients:\n  a/b: {session-header: X-Id}":     "a client's name",
		"listen: 8787":                                "a host and a port",
	} {
		_, err := load(t, file, nil)
		assert.ErrorContains(t, err, want, file)
	}
	_, err := load(t, "", map[string]string{"PIPELINE_MAX_WAITING": "lots"})
	assert.ErrorContains(t, err, `PIPELINE_MAX_WAITING is "lots"`)
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/configuration.md")
	require.NoError(t, err)
	new(Config).settings().VisitAll(func(f *pflag.Flag) {
		assert.True(t, strings.Contains(string(manual), "| `"+f.Name+"` |"), f.Name)
	})
}
