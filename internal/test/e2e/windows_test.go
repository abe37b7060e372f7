package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// startListing starts a gateway with only an upstream: the strict model, with that list of models.
func startListing(t *testing.T, cfg testmodel.Config, list string, flags ...string) (*tn.Gateway, *anyProvider) {
	model := testmodel.Start(t, cfg)
	target, err := url.Parse(strings.TrimSuffix(model.URL, "/v1"))
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	provider := startProvider(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			fmt.Fprint(w, list)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})
	g := tn.Start(t, tn.Options{Flags: append(flags, "--upstream", provider.url)})
	g.Model = model
	return g, provider
}

func TestALongMessageGoesWholeToAModelThatListsAMillion(t *testing.T) {
	t.Parallel()
	g, provider := startListing(t, testmodel.Config{API: "anthropic", Window: 1_000_000},
		`{"data":[{"id":"test","max_input_tokens":1000000,"max_tokens":64000}]}`, "--upstream-api=anthropic")
	s, message := g.Session("s"), padded("long", 150_000)
	s.Say(message)
	assert.True(t, strings.Contains(sentText(lastTurnCall(g)), message), "the message was cut")
	first := provider.take()
	assert.Contains(t, first[len(first)-1].body[:200]+first[len(first)-1].body[len(message):], `"max_tokens":64000`)

	assert.Empty(t, s.Say("more").Header.Get("X-Context-Compacted"))
	assert.Equal(t, "POST /v1/messages", provider.takeOne(t).line, "a plain turn makes one request")
}

func TestAListedWindowIsNeverOverflowed(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--context-window=32768"}} {
		g, _ := startListing(t, testmodel.Config{Window: 3000}, `{"data":[{"id":"test","max_model_len":3000}]}`, flags...)
		s := g.Session("s")
		for range 8 {
			s.Say(padded("", 600))
		}
		assert.Positive(t, compactionCount(s))
		assertNoneRejected(t, g)
	}
}

func TestACutPromptTeachesTheWindowOfAServerThatDoesNotTell(t *testing.T) {
	t.Parallel()
	const window = 4096
	g := tn.Start(t, tn.Options{Flags: []string{"--context-window=32768"}, Model: testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		response := testmodel.Default(c)
		response.Usage = &testmodel.Usage{PromptTokens: min(c.Tokens, window)}
		return response
	}}})
	s := g.Session("s")
	require.Equal(t, "4096", s.Chat(append(exchanges("e", 15, 500), tn.User("go"))...).OK().Header.Get("X-Context-Truncated"))
	for range 10 {
		s.Say(padded("", 500))
	}
	require.NotEmpty(t, summaryCalls(g))
	for _, call := range g.Model.Calls()[1:] {
		assert.LessOrEqual(t, call.Tokens, window)
	}
}

func TestRequestsThatOverfillASharedCacheAreSentWholeInTurn(t *testing.T) {
	t.Parallel()
	const sessions = 4
	var inFlight, arrived atomic.Int32
	together := make(chan struct{})
	provider := startProviderWithout(t, isDiscovery, func(w http.ResponseWriter, _ *http.Request) {
		inFlight.Add(1)
		defer inFlight.Add(-1)
		n := arrived.Add(1)
		if n == sessions {
			close(together)
		}
		<-together
		time.Sleep(300 * time.Millisecond) // longer than the jitter, so that only taking turns helps
		if n <= sessions || inFlight.Load() > 1 {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"error":{"code":500,"message":"Context size has been exceeded.","type":"server_error"}}`)
			return
		}
		fmt.Fprint(w, `{"choices":[{"message":{"role":"assistant","content":"ok"},"finish_reason":"stop"}]}`)
	})
	g := tn.Start(t, tn.Options{Flags: []string{"--upstream", provider.url}})
	message := padded("", 2500)
	var all sync.WaitGroup
	for i := range sessions {
		all.Go(func() {
			assert.Equal(t, "ok", g.Session(fmt.Sprint(i)).Chat(tn.User(message)).Get("choices.0.message.content").Str)
		})
	}
	all.Wait()
	requests := provider.take()
	assert.Len(t, requests, 2*sessions)
	assert.False(t, slices.ContainsFunc(requests, func(r providerRequest) bool { return !strings.Contains(r.body, message) }), "a message was cut")
	assert.Equal(t, []string{"cache_full"}, column(g.Session("0").Events("model.failed"), "data.cause"))
}
