package backend

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const (
	testKey = "sk-test/0123456789"
	okBody  = `{"id":"c", "choices":[{"message":{"role":"assistant","content":"hi"},"finish_reason":"stop"}],"x":1.50}`
)

// serve returns a client of handler. In cfg.BaseURL, HOST stands for its address.
func serve(t *testing.T, cfg Config, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	if cfg.BaseURL == "" {
		cfg.BaseURL = "http://HOST/v1"
	}
	cfg.BaseURL = strings.Replace(cfg.BaseURL, "HOST", server.Listener.Addr().String(), 1)
	c, err := New(cfg)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// stall sends prefix, if any, and then nothing until the client goes.
func stall(prefix string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if prefix != "" {
			_, _ = io.WriteString(w, prefix)
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}
}

func hangUp(prefix string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if prefix != "" {
			_, _ = io.WriteString(w, prefix)
			w.(http.Flusher).Flush()
		}
		panic(http.ErrAbortHandler)
	}
}

func failure(t *testing.T, c *Client) *wire.Failure {
	t.Helper()
	_, err := c.Complete(t.Context(), wire.Call{Body: []byte("{}")})
	var e *wire.Failure
	require.ErrorAs(t, err, &e)
	return e
}

func TestNewRejectsBadConfig(t *testing.T) {
	for _, cfg := range []Config{
		{BaseURL: "localhost:11434"},
		{BaseURL: "ftp://u:secret@host"},
		{BaseURL: "http://u:secret@host:port"},
		{BaseURL: "http:///v1"},
		{BaseURL: "http://u:secret@host/v1/chat/completions"},
		{BaseURL: "http://host", Key: "secret\nmore"},
		{IdleTimeout: -1},
	} {
		_, err := New(cfg)
		require.Error(t, err, cfg)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestRequestAndReplyAreUnchanged(t *testing.T) {
	const sent = `{ "b":1.0, "a":"\u00e9" }`
	c := serve(t, Config{BaseURL: "http://u:p@HOST/v1/?version=2", Key: testKey + "\n"}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, sent, string(body))
		assert.Equal(t, "/v1/chat/completions?version=2", r.RequestURI)
		assert.Equal(t, "Bearer "+testKey, r.Header.Get("Authorization"))
		answer(200, okBody)(w, r)
	})
	reply, err := c.Complete(t.Context(), wire.Call{Body: []byte(sent)})
	require.NoError(t, err)
	assert.Equal(t, wire.Compact(okBody), string(chat.API.Join(nil, reply)))
	assert.Equal(t, "stop", reply.FinishReason)
	assert.Regexp(t, `^http://127\.0\.0\.1:\d+/v1$`, c.Name())
}

func TestFailures(t *testing.T) {
	for name, tc := range map[string]struct {
		handler http.HandlerFunc
		idle    time.Duration
		kind    wire.Kind
		status  int
		says    string
	}{
		"no response":       {hangUp(""), 0, wire.KindUnreachable, 502, "cannot reach the upstream http://127.0.0.1"},
		"silent from start": {stall(""), 20 * time.Millisecond, wire.KindUnreachable, 504, "sent nothing for 20ms"},
		"silent mid-stream": {stall(sse(says("a"))), 300 * time.Millisecond, wire.KindCut, 504, "sent nothing"},
		"cut body":          {hangUp(okBody[:20]), 0, wire.KindCut, 502, "ended early"},
		"empty body":        {answer(200, ""), 0, wire.KindCut, 502, "neither"},
		"web page":          {answer(200, "<html><p>Welcome</p></html>"), 0, wire.KindCut, 502, "Welcome"},
		"no choices":        {answer(200, `{"choices":[]}`), 0, wire.KindCut, 502, "choices[0].message"},
		"null message":      {answer(200, `{"choices":[{"message":null}]}`), 0, wire.KindCut, 502, "choices[0].message"},
		"deep nesting":      {answer(200, strings.Repeat("[", 1<<20)), 0, wire.KindCut, 502, "neither"},
		"error under 200":   {answer(200, `{"error":"busy"}`), 0, wire.KindRefused, 502, "busy"},
		"no key":            {answer(401, `{"error":"who?"}`), 0, wire.KindRefused, 401, "PIPELINE_UPSTREAM_KEY"},
		"no explanation":    {answer(503, ""), 0, wire.KindRefused, 503, "status 503"},
		"redirect":          {http.RedirectHandler("/moved?t=1", http.StatusTemporaryRedirect).ServeHTTP, 0, wire.KindRefused, 502, "/moved, and"},
	} {
		t.Run(name, func(t *testing.T) {
			e := failure(t, serve(t, Config{IdleTimeout: tc.idle}, tc.handler))
			assert.Equal(t, tc.kind, e.Kind)
			assert.Equal(t, tc.status, e.Status)
			assert.Contains(t, e.Message, tc.says)
		})
	}
}

func TestEndlessReplyIsBounded(t *testing.T) {
	block := []byte(":" + strings.Repeat("x", 1<<16) + "\n")
	e := failure(t, serve(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		for {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}))
	assert.Equal(t, wire.KindCut, e.Kind)
	assert.Contains(t, e.Message, "64 MiB")
}

func TestErrorsHideTheKey(t *testing.T) {
	padding := strings.Repeat("x", maxMessageBytes-12)
	for _, body := range []string{
		`{"error":{"message":"bad sk-test\/0123456789","code":"` + testKey + `"}}`,
		sse(`{"error":"bad ` + testKey + `"}`),
		padding + testKey,
	} {
		for _, status := range []int{200, 401} {
			e := failure(t, serve(t, Config{Key: testKey}, answer(status, body)))
			assert.NotContains(t, e.Message+e.Code, "sk-test")
			assert.NotContains(t, e.Message, "PIPELINE_UPSTREAM_KEY")
		}
	}
	assert.Equal(t, "max: key [redacted]", newSecrets("x").redact("max: key x"))
}

func TestRetryAfterIsKept(t *testing.T) {
	const body = `{"error":{"message":"later","type":"t","code":429,"param":"p"}}`
	e := failure(t, serve(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "7")
		answer(429, body)(w, r)
	}))
	assert.Equal(t, &wire.Failure{
		Kind: wire.KindRefused, Cause: wire.CauseRateLimit, Status: 429, Message: "later", Type: "t", Code: "429", Param: "p", RetryAfter: "7", Wait: 7 * time.Second,
		Original: body, API: "openai",
	}, e)
}

func TestCallersErrorsComeBackAsTheyAre(t *testing.T) {
	c := serve(t, Config{}, stall(sse(says("a"))))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := c.Complete(ctx, streamed(func() error { cancel(); return nil }))
	assert.Equal(t, context.Canceled, err)

	gone := errors.New("client gone")
	_, err = c.Complete(t.Context(), streamed(func() error { return gone }))
	assert.Same(t, gone, err)
}

func TestDoneEndsAStreamLeftOpen(t *testing.T) {
	_, err := serve(t, Config{}, stall(sse(says("a"), wire.DoneMarker))).Complete(t.Context(), wire.Call{})
	require.NoError(t, err)
}

func TestStreamsReuseConnections(t *testing.T) {
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(answer(200, sse(says(strings.Repeat("a", 9000)), stop, wire.DoneMarker)))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	c, err := New(Config{BaseURL: server.URL})
	require.NoError(t, err)
	for range 20 {
		_, err := c.Complete(t.Context(), wire.Call{})
		require.NoError(t, err)
	}
	assert.Less(t, opened.Load(), int32(10))
}
