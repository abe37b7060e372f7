package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// reportTokens has every call report 100 tokens in and 10 out.
func reportTokens(g *tn.Gateway) {
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		r := testmodel.Default(c)
		r.Usage = &testmodel.Usage{PromptTokens: 100, CompletionTokens: 10}
		return r
	})
}

func usageAt(c *tn.Client, path string) (rows []string) {
	for _, row := range c.Do(http.MethodGet, path, nil).OK().Get("data").Array() {
		rows = append(rows, fmt.Sprint(row.Get("[tenant,model,calls,inputTokens,outputTokens,estimatedCalls]")))
	}
	return rows
}

func TestUsageCountsEveryKindOfCallAndOutlastsSessionsAndRestarts(t *testing.T) {
	t.Parallel()
	g, a, b := startShared(t, "--summary-model=small", "--keep-recent-tokens=10")
	reportTokens(g)
	s := a.Session("s").With("model", "m")
	s.Keyed("k").Say(padded("one", 150))
	s.Keyed("k").Say(padded("one", 150)) // a replay calls no model
	s.With("stream", true).Say("two")
	compactNow(t, s)
	a.Do(http.MethodDelete, s.Path(""), nil).OK()

	hi := tn.Object{"model": "m", "max_tokens": 50, "messages": []any{tn.User("hi")}}
	b.Do(http.MethodPost, "/v1/chat/completions", hi).OK()
	b.Do(http.MethodPost, "/v1/messages", hi).OK()
	b.Do(http.MethodPost, "/v1/messages/count_tokens", hi).OK()
	b.Do(http.MethodGet, "/v1/models", nil).OK()
	hi["stream"], hi["stream_options"] = true, tn.Object{"include_usage": true}
	b.Do(http.MethodPost, "/v1/chat/completions", hi).OK()
	scriptTurns(g, refusing("no"))
	b.Do(http.MethodPost, "/v1/chat/completions", hi)

	want := []string{`["a","m",2,200,20,0]`, `["a","small",1,100,10,0]`, `["b","m",3,300,30,0]`}
	assert.Equal(t, want[2:], usageAt(b, "/api/v1/usage"))
	b.Do(http.MethodGet, "/api/v1/admin/usage", nil).Refused(http.StatusForbidden)
	b.Do(http.MethodGet, "/api/v1/usage?since=yesterday", nil).Refused(http.StatusBadRequest, "since")
	assert.Empty(t, usageAt(b, "/api/v1/usage?until=2001-01-01"))
	assert.Contains(t, bearing(g, "for-admin").Do(http.MethodGet, "/metrics", nil).Body, `pipeline_usage_tokens_total{direction="input",model="m",tenant="b"} 300`)
	g.Restart()
	assert.Equal(t, want, usageAt(bearing(g, "for-admin"), "/api/v1/admin/usage"))
}

func TestACallWithoutUsageIsEstimated(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: padded("", 20), OmitUsage: true}
	})
	for _, path := range []string{"/v1/chat/completions", "/s/s/v1/chat/completions"} {
		g.Do(http.MethodPost, path, tn.Object{"model": path, "stream": true, "messages": []any{tn.User(padded("", 1000))}}).OK()
	}
	rows := g.Do(http.MethodGet, "/api/v1/usage", nil).OK().Get("data").Array()
	require.Len(t, rows, 2)
	for _, row := range rows {
		assert.EqualValues(t, 1, row.Get("estimatedCalls").Int())
		assert.InEpsilon(t, 1000, row.Get("inputTokens").Int(), 0.5)
		assert.Positive(t, row.Get("outputTokens").Int())
	}
}

func TestUsageIsAddedUpOverGateways(t *testing.T) {
	t.Parallel()
	nodes := tn.StartCluster(t, tn.Options{})
	reportTokens(nodes[0])
	for _, g := range nodes {
		g.Session("s").With("model", "m").Say("hi")
	}
	nodes[0].Eventually("all have answered", func() bool { return nodes[0].Do(http.MethodGet, "/api/v1/usage", nil).Get("gateways.#").Int() == 3 })
	assert.Equal(t, []string{`["","m",3,300,30,0]`}, usageAt(&nodes[0].Client, "/api/v1/usage"))
}

func TestATenantsLimitGivesItsAPIs429UntilAReloadLiftsIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{withConfigFile(t, threeTokens+"\ntenants: {a: {tokens-per-minute: 10}, '*': {requests-per-minute: 1}}")}})
	reportTokens(g)
	a, b := bearing(g, "for-a"), bearing(g, "for-b")
	a.Session("s").Say("hi")
	b.Session("s").Say("hi")
	for _, path := range []string{"/v1/chat/completions", "/s/s/v1/messages", "/auto/v1/responses", "/v1/embeddings", "/api/v1/sessions/s/compact"} {
		refusal := a.Do(http.MethodPost, path, "{}")
		require.Equal(t, http.StatusTooManyRequests, refusal.Status, path)
		assert.Equal(t, "rate_limit_error", refusal.Get("error.type").Str)
		assert.Contains(t, refusal.Body, "10 tokens-per-minute")
		seconds, err := strconv.Atoi(refusal.Header.Get("Retry-After"))
		require.NoError(t, err)
		assert.Greater(t, seconds, 60)
	}
	a.Session("s").Commit("a host's turn is never lost to a limit", dialogue("A", "a")...).OK()
	assert.Len(t, a.Session("s").Texts(), 4)

	_, err := g.Node.Reload(t.Context(), g.Config(withConfigFile(t, threeTokens+"\ntenants: {a: {requests-per-minute: off}, '*': {requests-per-minute: 1}}")))
	require.NoError(t, err)
	a.Session("s").Say("hi")
	a.Session("s").Say("hi")
}

func TestEachHiddenRoundIsACallAndTheTurnOneRequest(t *testing.T) {
	t.Parallel()
	g := serve(t, withLookup(), withConfigFile(t, "tenants: {'*': {requests-per-minute: 1}}"))
	scriptTurns(g, lookingUp("", "h1"), lookingUp("", "h2"), testmodel.Response{Text: "It is 7."})
	reply := offering(g.Session("s"), "read").Say("which?")
	want := "[3," + reply.Get("usage.prompt_tokens").Raw + "," + reply.Get("usage.completion_tokens").Raw + "]"
	assert.JSONEq(t, want, g.Do(http.MethodGet, "/api/v1/usage", nil).OK().Get("data.0.[calls,inputTokens,outputTokens]").Raw)
}
