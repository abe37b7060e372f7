package backend

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// routerTo returns a router with the default limits, whose clock is ahead by what skip adds.
func routerTo(t *testing.T, cfg Config, handler http.HandlerFunc) (r *Router, skip func(time.Duration)) {
	r = NewRouter(Routes{Limits: turn.DefaultLimits}, nil, slog.New(slog.DiscardHandler))
	r.Upstream = serve(t, cfg, handler)
	t.Cleanup(r.Close)
	var ahead atomic.Int64
	r.discoveries.now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	return r, func(d time.Duration) { ahead.Add(int64(d)) }
}

// pages answers each request by its path and query, and any other with 404.
func pages(bodies map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, found := bodies[r.URL.RequestURI()]; found {
			fmt.Fprint(w, body)
		} else {
			http.NotFound(w, r)
		}
	}
}

// discovered gives a guessed window as 0.
func discovered(t *testing.T, r *Router, model string) told {
	r.Discover(t.Context(), model)
	m := r.Describe(model)
	if m.Guessed {
		m.Window = 0
	}
	return told{m.Window, m.MaxOutput}
}

func TestEachServersListTellsItsLimits(t *testing.T) {
	const router = `{"id":"a/b","context_length":1048576,"top_provider":{"max_completion_tokens":65536}}`
	for _, tc := range []struct {
		name, model, entries string
		want                 told
	}{
		{"llama.cpp, under any name", "m", `{"id":"x.gguf","meta":{"n_ctx":4096,"n_ctx_train":131072}}`, told{4096, 0}},
		{"llama.cpp, by an alias", "m", `{"id":"a"},{"id":"b","aliases":["m"],"meta":{"n_ctx":512}}`, told{512, 0}},
		{"only the trained size", "m", `{"id":"m","meta":{"n_ctx_train":131072}}`, told{}},
		{"vLLM", "m", `{"id":"other","max_model_len":999},{"id":"m","max_model_len":32768}`, told{32768, 0}},
		{"another model", "m", `{"id":"other","max_model_len":999}`, told{}},
		{"OpenRouter", "a/b", router, told{1048576, 65536}},
		{"OpenRouter's suffix", "a/b:nitro", router, told{1048576, 65536}},
		{"OpenRouter's own variant", "a/b:free", router + `,{"id":"a/b:free","context_length":8192}`, told{8192, 0}},
		{"placeholders", "m", `{"id":"m","max_input_tokens":0,"max_tokens":null,"context_length":"large","max_model_len":1e30}`, told{}},
	} {
		r, _ := routerTo(t, Config{}, pages(map[string]string{"/v1/models": `{"data":[` + tc.entries + `]}`}))
		assert.Equal(t, tc.want, discovered(t, r, tc.model), tc.name)
	}
}

func TestAnthropicsLimitsAreFoundOnAnyPageAndByAnAlias(t *testing.T) {
	const dated = `{"id":"m-2026","max_input_tokens":200000,"max_tokens":64000}`
	r, _ := routerTo(t, Config{API: APIAnthropic}, pages(map[string]string{
		"/v1/models":            `{"data":[{"id":"a"}],"has_more":true,"last_id":"a"}`,
		"/v1/models?after_id=a": `{"data":[` + dated + `],"has_more":false,"last_id":"m-2026"}`,
		"/v1/models/m":          dated,
	}))
	assert.Equal(t, told{200000, 64000}, discovered(t, r, "m-2026"))
	assert.Equal(t, told{200000, 64000}, discovered(t, r, "m"))
	long := r.For(&Caller{API: anthropic.API, Header: http.Header{"Anthropic-Beta": {"x,context-1m-2025-08-07"}}})
	assert.Equal(t, told{0, 64000}, discovered(t, long, "m"))
}

func TestASettingWinsUnlessTheServerHasLess(t *testing.T) {
	r, _ := routerTo(t, Config{}, answer(200, `{"data":[{"id":"m","max_input_tokens":8000,"max_tokens":2000}]}`))
	r.SetRoutes(Routes{Limits: turn.Limits{Window: 4000, MaxOutput: 3000}})
	assert.Equal(t, told{4000, 2000}, discovered(t, r, "m"))
	r.SetRoutes(Routes{Limits: turn.Limits{Window: 9000, MaxOutput: 1000}})
	assert.Equal(t, told{8000, 1000}, discovered(t, r, "m"))
}

func TestOllamaIsAskedOnceTheModelIsLoaded(t *testing.T) {
	for _, loader := range []string{"/ollama/api/generate", "/ollama/v1/chat/completions"} {
		var loaded atomic.Bool
		r, _ := routerTo(t, Config{BaseURL: "http://HOST/ollama/v1/"}, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == loader:
				loaded.Store(true)
				fmt.Fprint(w, okBody)
			case r.URL.Path != "/ollama/api/ps":
				http.NotFound(w, r)
			case loaded.Load():
				fmt.Fprint(w, `{"models":[{"name":"m:8b","context_length":999},{"name":"m:latest","context_length":4096}]}`)
			default:
				fmt.Fprint(w, `{"models":[]}`)
			}
		})
		if loader != "/ollama/api/generate" { // a proxy lets only the chat through
			require.Zero(t, discovered(t, r, "M"))
			_, err := r.Complete(t.Context(), turn.Target{}, wire.Call{Model: "M"})
			require.NoError(t, err)
		}
		assert.Equal(t, told{4096, 0}, discovered(t, r, "M"), loader)
	}
}

func TestAnAnswerIsSharedKeptAndRenewed(t *testing.T) {
	var asked, window atomic.Int64
	window.Store(4096)
	r, skip := routerTo(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			asked.Add(1)
		}
		time.Sleep(20 * time.Millisecond)
		if window.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w, `{"data":[{"id":"m","max_model_len":%d}]}`, window.Load())
	})
	gone, leave := context.WithCancel(t.Context())
	leave()
	r.Discover(gone, "m") // the question outlives the request that began it
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { assert.Equal(t, 4096, discovered(t, r, "m").window) })
	}
	all.Wait()
	assert.Equal(t, 4096, discovered(t, r, "m").window)
	assert.EqualValues(t, 1, asked.Load())

	r.Learn("m", turn.Lesson{Window: 4000})
	window.Store(8192)
	skip(refreshAfter)
	require.Eventually(t, func() bool { return discovered(t, r, "m").window == 8192 }, time.Minute, time.Millisecond)

	window.Store(0)
	skip(staleAfter)
	assert.Equal(t, 8192, discovered(t, r, "m").window, "a failure keeps the last answer")

	_, err := r.Complete(t.Context(), turn.Target{}, wire.Call{Model: "m"})
	require.Error(t, err)
	window.Store(2048)
	assert.Equal(t, 2048, discovered(t, r, "m").window, "a server that was away is asked before its next prompt")
}

func TestAServerThatCannotTellIsAskedOnce(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"no route": http.NotFound, "a page": answer(200, "<html>"), "a fault": answer(500, ""), "a hang": stall(""), "half": stall(`{"data":[`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked atomic.Int64
			r, _ := routerTo(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/v1/models" {
					asked.Add(1)
				}
				handler(w, r)
			})
			for range 3 {
				assert.Zero(t, discovered(t, r, "m"))
			}
			assert.EqualValues(t, 1, asked.Load())
		})
	}
}

func TestAClientsKeyIsUsedAndAWrongOneCostsOthersNothing(t *testing.T) {
	r, _ := routerTo(t, Config{ClientKey: true}, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, `{"data":[{"id":"m","context_length":5000}]}`)
	})
	as := func(key string) *Router {
		return r.For(&Caller{API: chat.API, Model: "m", Header: http.Header{"Authorization": {"Bearer " + key}}})
	}
	assert.Zero(t, discovered(t, as("wrong"), "m"))
	assert.Equal(t, 5000, discovered(t, as("right"), "m").window)
}

func TestWhatACutTeaches(t *testing.T) {
	for _, tc := range []struct {
		name                               string
		listed, readBefore, read, of, want int
	}{
		{name: "the window itself", read: 4096, of: 16500, want: 4096},
		{name: "whole messages were dropped", read: 3321, of: 9000, want: 3321},
		{name: "it has read more before", readBefore: 3900, read: 700, of: 9000, want: 3900},
		{name: "one long message was dropped", read: 700, of: 40000, want: 2048},
		{name: "the server has shrunk", readBefore: 30000, read: 3321, of: 9000, want: 3321},
		{name: "a placeholder", read: 100, of: 9000},
		{name: "a provider's own editing", listed: 200000, read: 30001, of: 150000, want: 200000},
		{name: "a proxy lists the trained size", listed: 131072, read: 4096, of: 9000, want: 4096},
	} {
		r, _ := routerTo(t, Config{}, pages(map[string]string{"/v1/models": fmt.Sprintf(`{"data":[{"id":"m","context_length":%d}]}`, tc.listed)}))
		require.Equal(t, tc.listed, discovered(t, r, "m").window)
		r.noteRead("m", cmp.Or(tc.readBefore, tc.read))
		r.Learn("m", turn.Lesson{TruncatedTo: tc.read, TruncatedFrom: tc.of})
		assert.Equal(t, tc.want, discovered(t, r, "m").window, tc.name)
		assert.Zero(t, r.lessons.of("", "m").cut.window.at(time.Now().Add(lessonLasts)), tc.name)
	}
}
