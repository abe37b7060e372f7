package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/turn"
)

func TestAModelGoesByItsNameAndThenByTheLongestPattern(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte("\uFEFFfrom-file\r\n"), 0o600))
	c, err := load(t, `
models:
  "a*": {backend: one}
  "ab/*": {backend: two, name: "vendor/*", profile: compatible}
  ab/c: {backend: one, name: other, profile: openai}
backends:
  one: {url: "http://127.0.0.1:1/v1", key-env: PIPELINE_ONE}
  two: {url: "http://127.0.0.1:2/v1", key-file: "`+filepath.ToSlash(keyFile)+`", profile: mistral, default: true}
`, map[string]string{"PIPELINE_ONE": "from-env\n"})
	require.NoError(t, err)
	assert.Equal(t, []string{"from-env", "from-file"}, []string{c.Backends["one"].HTTP.Key, c.Backends["two"].HTTP.Key})
	for model, want := range map[string]turn.Target{
		"ab":   {Backend: "one"},
		"ab/d": {Backend: "two", Name: "vendor/d"},
		"ab/c": {Backend: "one", Name: "other", Renderer: "openai-strict/1"},
		"z":    {Backend: "two", Renderer: "mistral/1"},
	} {
		limits, _ := c.Routes.Model(model)
		assert.Equal(t, want, limits.Target, model)
	}
}

func TestBadBackendsAreRefusedWithoutQuotingAKey(t *testing.T) {
	const url = `url: "http://127.0.0.1:1/v1"`
	const one = "backends: {b: {" + url + "}}\n"
	for file, want := range map[string]string{
		"backends:\n  b: {}":                                                    `line 2: the backend "b": it has no url`,
		"backends: {b: {url: 'me:sk-secret@host'}}":                             "http:// or https://",
		"backends: {b: {api: grpc}}":                                            "openai or anthropic or responses or command",
		"backends: {b: {key:sk-secret}}":                                        `unknown key "key"`,
		"backends: {b: {" + url + ", key-env: sk-secret}}":                      "starts with PIPELINE_",
		"backends: {b: {" + url + ", key-env: PIPELINE_UNSET}}":                 "not set",
		"backends: {b: {" + url + ", key-file: sk-secret}}":                     "key-file: ",
		"backends: {b: {" + url + ", key: sk-secret, key-file: f}}":             "only one of",
		"backends: {b: {" + url + ", api: responses, profile: qwen}}":           "a profile is for the api openai",
		"backends:\n  b:\n    command: [x]":                                     "line 3: a backend with the api openai has no command",
		"backends: {b: {api: command, command: [x], key: sk-secret}}":           "has no key",
		"backends: {b: {api: command}}":                                         "it has no command",
		"backends: {b: {api: command, command: x, dir: absent}}":                "is no folder",
		"backends: {b: &b {" + url + ", default: true}, c: *b}":                 `"b" is the default already`,
		"backends: {b: {" + url + ", default: true}}\nupstream: http://a.test/": "while upstream is set",
		one + "models: {m: {backend: c}}":                                       `line 2: the model "m": there is no backend "c"`,
		one + "models: {m: {}}":                                                 "names no backend",
		one + "models: {'*-mini': {backend: b}}":                                "at its end",
		one + "summary-fallbacks: [m]":                                          `the summary model "m" has no backend`,
		"upstream-api: anthropic":                                               "upstream, which is not set",
	} {
		_, err := load(t, file, nil)
		if assert.ErrorContains(t, err, want, file) {
			assert.NotContains(t, err.Error(), "sk-secret")
		}
	}
}
