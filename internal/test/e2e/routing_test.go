package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// configFlag returns the flag that names a new config file.
func configFlag(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return "--config=" + path
}

func sessionless(g *tn.Gateway, model string, stream bool) tn.Response {
	return g.Do(http.MethodPost, completionsPath, tn.Object{"model": model, "stream": stream, "messages": []any{tn.User("hi")}})
}

func TestEachModelGoesToItsBackendWithThatBackendsKeyAlone(t *testing.T) {
	t.Parallel()
	keys := map[string]string{"PIPELINE_UPSTREAM_KEY": "sk-upstream-1", "PIPELINE_A": "sk-first-222", "PIPELINE_B": "sk-second-33"}
	a, open := testmodel.Start(t, testmodel.Config{Key: keys["PIPELINE_A"]}), testmodel.Start(t, testmodel.Config{})
	b := testmodel.Start(t, testmodel.Config{API: "anthropic", Key: keys["PIPELINE_B"]})
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Key: keys["PIPELINE_UPSTREAM_KEY"]}, Env: keys, Flags: []string{configFlag(t, `
backends: {a: {url: %q, key-env: PIPELINE_A}, b: {api: anthropic, url: %q, key-env: PIPELINE_B}, open: {url: %q}}
models: {fast: {backend: a, name: real}, "claude-*": {backend: b}, "local/*": {backend: open, name: "*"}}`, a.URL, b.URL, open.URL)}})

	s := g.Session("a")
	for _, model := range []string{"fast", "claude-x", "local/qwen", "other"} {
		s.With("model", model).Say("hi")
		for _, stream := range []bool{false, true} {
			assert.Equal(t, "Reply to message 1.", sessionless(g, model, stream).OK().Text(), model)
		}
	}
	assert.Len(t, g.List("/api/v1/sessions"), 1)
	assert.Len(t, g.Model.Calls()[0].Messages, 7, "the session has come through three other backends")
	a.SetRespond(func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Status: http.StatusUnauthorized, Body: "bad " + keys["PIPELINE_A"]}
	})
	s.With("model", "fast").Chat(tn.User("hi")).Refused(http.StatusUnauthorized, "[redacted]")

	kept := fetch(g, s.Path("/export")).OK().Body + g.Log()
	for name, backend := range map[string]struct {
		model *testmodel.Model
		key   string
	}{"real": {a, "PIPELINE_A"}, "claude-x": {b, "PIPELINE_B"}, "qwen": {open, ""}, "other": {g.Model, "PIPELINE_UPSTREAM_KEY"}} {
		require.GreaterOrEqual(t, len(backend.model.Calls()), 3, name)
		for _, call := range backend.model.Calls() {
			assert.Equal(t, name, call.Model)
			for variable, key := range keys {
				if assert.NotContains(t, kept, key); variable != backend.key {
					assert.NotContains(t, fmt.Sprint(call.Header, string(call.Body)), key)
				}
			}
		}
	}

	listed := column(fetch(g, "/v1/models").OK().Get("data").Array(), "id")
	own := (&tn.Client{T: t, URL: open.URL}).Do(http.MethodGet, "/models", nil).OK().Get("data.0.id").Str
	assert.Subset(t, listed, []string{"fast", own, "local/" + own})
}

func TestAModelWithNoBackendIsNotFound(t *testing.T) {
	t.Parallel()
	a := testmodel.Start(t, testmodel.Config{})
	g := tn.Start(t, tn.Options{Flags: []string{"--upstream=", "--keep-recent-tokens=1", configFlag(t, "backends: {a: {url: %q}}\nmodels: {fast: {backend: a}, 'big-*': {backend: a}}", a.URL)}})
	s := g.Session("a")
	s.Chat(tn.User("hi")).Refused(http.StatusNotFound, `"test"`, "big-*, fast")
	assert.Equal(t, "model_not_found", sessionless(g, "test", true).Refused(http.StatusNotFound).Get("error.code").Str)
	assert.Empty(t, g.List("/api/v1/sessions"))
	assert.Equal(t, []string{"fast"}, column(fetch(g, "/v1/models").OK().Get("data").Array(), "id"))

	s.Commit("first", exchanges("old", 3, 100)...).OK()
	assert.Contains(t, s.Post("/compact", nil).OK().Get("reason").Str, "there is no model", "the offline model must not summarise")
}

func TestAReloadMovesModelsButNotOntoChangedBackends(t *testing.T) {
	t.Parallel()
	a, b := testmodel.Start(t, testmodel.Config{}), testmodel.Start(t, testmodel.Config{})
	const file = "backends: {a: {url: %q}, b: {url: %q}}\nmodels: {test: {backend: %s}}"
	g := tn.StartAlone(t, tn.Options{Flags: []string{configFlag(t, file, a.URL, b.URL, "a")}})
	reload := func(args ...any) []string {
		needRestart, err := g.Node.Reload(t.Context(), g.Config(configFlag(t, file, args...)))
		require.NoError(t, err)
		g.Session("a").Say("hi")
		return needRestart
	}
	assert.Empty(t, reload(a.URL, b.URL, "b"))
	assert.Contains(t, reload(b.URL, a.URL, "a"), "backends")
	assert.Empty(t, a.Calls())
	assert.Len(t, b.Calls(), 2)
}

func TestSummaryFallbacksAreTriedInOrderEachInItsOwnWindow(t *testing.T) {
	t.Parallel()
	small := testmodel.Start(t, testmodel.Config{Window: 1500})
	g := tn.Start(t, tn.Options{Flags: []string{"--keep-recent-tokens=1", configFlag(t, `
backends: {small: {url: %q}}
models: {third: {backend: small, context-window: 1500}}
summary-model: first
summary-fallbacks: [second, third, fourth]`, small.URL)}})
	scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
		return map[string]testmodel.Response{"first": {Status: http.StatusNotFound}, "second": {Text: " "}}[c.Model]
	})
	s := g.Session("a")
	s.Commit("first", exchanges("old", 6, 200)...).OK()
	compactNow(t, s)
	assert.Empty(t, small.Rejected())
	assert.Greater(t, len(small.Calls()), 1)
	logged := column(s.List(s.Path("/prompts")), "model")
	assert.Len(t, logged, 2+len(small.Calls()))
	assert.Subset(t, logged, []string{"first", "second", "third"})
	assert.NotContains(t, logged, "fourth")
}

func TestASummaryModelThatHangsLeavesTimeForItsFallback(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--keep-recent-tokens=1", "--summary-fallbacks=spare", "--compact-timeout=4s"}})
	scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
		if c.Model != "spare" {
			<-c.Context.Done()
		}
		return testmodel.Default(c)
	})
	s := g.Session("a")
	s.Commit("first", exchanges("old", 3, 100)...).OK()
	compactNow(t, s)
	assert.Len(t, summaryCalls(g), 2)
}
