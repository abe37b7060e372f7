package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const clientKey, gatewayToken = "sk-of-the-client-4c1d9e", "token-of-the-gateway-77"

func TestAClientsKeyReachesItsBackendAndNothingElse(t *testing.T) {
	t.Parallel()
	for _, api := range []string{"openai", "anthropic", "responses"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, onTheBus(tn.Options{
				Model: testmodel.Config{API: api, Key: clientKey}, Env: map[string]string{"PIPELINE_TOKEN": gatewayToken},
				Flags: []string{"--upstream-api", api, "--upstream-client-key", "--context-window=2000", "--keep-recent-tokens=1", "--log-level=debug"},
			}))
			bus, agent := watchBus(t, g, gatewayToken), tn.Client{T: t, URL: g.URL}
			var answers tn.Buffer
			post := func(base, route string, stream bool, texts ...string) tn.Response {
				headers := []string{"X-Gateway-Token", gatewayToken, "Authorization", "Bearer " + clientKey}
				if route == "messages" {
					headers[2], headers[3] = "X-Api-Key", clientKey
				}
				reply := agent.Do(http.MethodPost, base+"/"+route+"?key="+clientKey, requestTo(route, stream, texts...), headers...)
				fmt.Fprintln(&answers, reply.Header, reply.Body)
				return reply
			}
			for _, route := range clientRoutes {
				reply := post("/auto/v1", route, true, padded(route, 900), padded("b", 900), "the question").OK()
				assert.Equal(t, "true", reply.Header.Get("X-Context-Compacted"), "the key serves the request's summary too")
				post("/v1", route, false, "Hi").OK()
			}
			assertNoneRejected(t, g)
			for _, call := range g.Model.Calls() {
				assert.NotContains(t, fmt.Sprint(call.Header), gatewayToken)
			}
			s := g.Session(sessionKeys(g)[0])
			s.Commit("more", exchanges("m", 2, 300)...).OK()
			assert.Contains(t, s.Post("/compact", tn.Object{"model": "m"}).Body, "no key was sent", "it is not kept for later")

			g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
				return testmodel.Response{Status: http.StatusUnauthorized, Body: `{"error":{"message":"bad ` + clientKey + `"}}`}
			})
			for _, route := range clientRoutes {
				assert.Contains(t, post("/auto/v1", route, false, "the last turn").Body, "bad [redacted]")
				assert.Contains(t, post("/v1", route, false, "Hi").Body, "bad [redacted]")
			}
			g.Model.SetRespond(nil)
			post("/auto/v1", "messages", false, "the last turn").OK()
			for _, key := range sessionKeys(g) {
				fmt.Fprintln(&answers, fetch(g, g.Session(key).Path("/export")).OK().Body)
			}
			fmt.Fprintln(&answers, fetch(g, "/metrics").OK().Body)
			backup := fetch(g, "/api/v1/admin/backup").OK().Body
			g.Eventually("the bus has carried it all", func() bool { return strings.Contains(bus.String(), "the last turn") })
			g.Stop()
			for place, text := range map[string]string{"bus": bus.String(), "answers": answers.String(), "backup": backup, "disk": allFiles(t, g.Data), "log": g.Log()} {
				assert.False(t, strings.Contains(text, clientKey), "the key is in the %s", place)
				assert.True(t, place == "log" || strings.Contains(text, "the last turn"), "the search would not have found it in the %s", place)
			}
		})
	}
}

func TestOnlyTheBackendOfTheRequestsModelGetsItsCredentials(t *testing.T) {
	t.Parallel()
	const reply = `{"content":[{"type":"text","text":"Fine."}],"stop_reason":"end_turn"}`
	answer := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) }
	provider := func() *anyProvider { return startProviderWithout(t, isDiscovery, answer) }
	own, other, paid := provider(), provider(), provider()
	g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_TOKEN": gatewayToken}, Flags: []string{configFlag(t, `
context-window: 2000
keep-recent-tokens: 1
summary-model: other
backends:
  own: {url: %q, api: anthropic, client-key: true}
  other: {url: %q, api: anthropic, client-key: true}
  paid: {url: %q, api: anthropic, key: %s}
models: {m: {backend: own}, other: {backend: other}, paid: {backend: paid}}`, own.url, other.url, paid.url, providerKey)}})
	agent := tn.Client{T: t, URL: g.URL}
	credentials := func(p *anyProvider) string {
		requests := p.take()
		require.NotEmpty(t, requests)
		h := requests[0].header
		return h.Get("Authorization") + "|" + h.Get("X-Api-Key") + "|" + h.Get("X-Account")
	}
	subscription := []string{"X-Api-Key", gatewayToken, "Authorization", "Bearer " + clientKey, "X-Account", "mine"}
	request := requestTo("messages", false, padded("a", 900), padded("b", 900), "c")
	agent.Do(http.MethodPost, "/s/a/v1/messages", request, subscription...).OK()
	assert.Equal(t, "Bearer "+clientKey+"||mine", credentials(own))
	assert.Equal(t, "||", credentials(other))

	request = requestTo("messages", false, "Hi")
	agent.Do(http.MethodPost, "/s/b/v1/messages?key="+gatewayToken, request, "Authorization", gatewayToken, "X-Api-Key", gatewayToken, "Api-Key", gatewayToken).OK()
	assert.NotContains(t, fmt.Sprint(own.takeOne(t)), gatewayToken)
	request["model"] = "paid"
	agent.Do(http.MethodPost, "/s/c/v1/messages", request, subscription...).OK()
	assert.Equal(t, "|"+providerKey+"|", credentials(paid))
	agent.Do(http.MethodPost, "/s/c/v1/messages?api-key="+clientKey, request, append(subscription, "X-Openai-Api-Key", clientKey)...).OK()
	assert.NotContains(t, fmt.Sprint(paid.takeOne(t)), clientKey)

	refused := agent.Do(http.MethodPost, "/s/c/v1/messages", request, "X-Api-Key", clientKey)
	require.Equal(t, http.StatusUnauthorized, refused.Status)
	assert.Equal(t, "authentication_error", refused.Get("error.type").Str)
}
