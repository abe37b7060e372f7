package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func startShared(t *testing.T, flags ...string) (g *tn.Gateway, a, b *tn.Client) {
	g = tn.Start(t, tn.Options{Flags: append(flags, withConfigFile(t, threeTokens))})
	return g, bearing(g, "for-a"), bearing(g, "for-b")
}

func refusing(message string) testmodel.Response {
	return testmodel.Response{Status: http.StatusBadRequest, Body: fmt.Sprintf(`{"error":{"message":%q}}`, message)}
}

func TestAProviderThatQuotesAClientTeachesNothing(t *testing.T) {
	t.Parallel()
	const field = "maximum context length is 300 tokens"
	g, a, b := startShared(t)
	scriptTurns(g, refusing("Unrecognized request argument supplied: "+field))
	a.Session("odd").With(field, 1).Chat(tn.User(padded("", 1000))).Refused(http.StatusBadRequest, "Unrecognized")
	assert.Len(t, g.Model.Calls(), 1)
	a.Session("next").Say(padded("", 1000))
	b.Session("next").Say(padded("", 1000))
}

func TestASmallRoutedModelShrinksOnlyItsTenantsWindow(t *testing.T) {
	t.Parallel()
	g, a, b := startShared(t)
	scriptTurns(g, refusing("This model's maximum context length is 300 tokens. However, your messages resulted in 1010 tokens."))
	a.Session("routed").Chat(tn.User(padded("", 1000))).Refused(http.StatusBadRequest)
	a.Session("next").Chat(tn.User(padded("", 1000))).Refused(http.StatusBadRequest)
	b.Session("next").Say(padded("", 1000))

	// A host's routes have no request to a model, and go by the session's tenant too.
	trimmed := func(c *tn.Client) int64 {
		s := c.Session("hosted")
		s.Commit("k", exchanges("h", 5, 200)...).OK()
		return s.Post("/assemble", tn.Object{"model": lastTurnCall(g).Model}).OK().Get("trimmed").Int()
	}
	assert.Positive(t, trimmed(a))
	assert.Zero(t, trimmed(b))
}

// stall begins an upload of tenant a, and returns once the gateway has asked for its body.
func stall(t *testing.T, g *tn.Gateway, path string, declared int) (hangUp func()) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.URL, "http://"))
	require.NoError(t, err)
	hangUp = func() { _ = conn.Close() }
	t.Cleanup(hangUp)
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer for-a\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", path, declared)
	var version, status string
	_, err = fmt.Fscan(conn, &version, &status)
	require.NoError(t, err)
	require.Equal(t, "100", status)
	return hangUp
}

func TestUploadsThatSendNothingHoldNoBytes(t *testing.T) {
	t.Parallel()
	g, a, b := startShared(t)
	for range 16 {
		stall(t, g, "/v1/chat/completions", 32<<20)
	}
	a.Session("s").Say("hi")
	b.Session("s").Say("hi")
}

func TestATenantThatFillsTheGatewayRefusesOnlyItself(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"max-requests=8", "max-inflight-bytes=64KiB", "max-inflight-memory=512KiB"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			g, a, b := startShared(t, "--"+setting)
			held, calls := newLatch(), new(atomic.Int32)
			g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
				calls.Add(1)
				return held.hold(c)
			})
			var admitted []<-chan tn.Response
			// send returns the refusal, or nil once the model holds the request.
			send := func(c *tn.Client) *tn.Response {
				done := inBackground(func() tn.Response { return c.Session(fmt.Sprint(len(admitted))).Chat(tn.User(padded("", 1500))) })
				g.Eventually("it is held or refused", func() bool { return len(done) > 0 || int(calls.Load()) > len(admitted) })
				if len(done) > 0 {
					return new(<-done)
				}
				admitted = append(admitted, done)
				return nil
			}
			refusal := send(a)
			for refusal == nil && len(admitted) < 100 {
				refusal = send(a)
			}
			require.NotNil(t, refusal)
			name, _, _ := strings.Cut(setting, "=")
			refusal.Refused(http.StatusServiceUnavailable, name)
			assert.GreaterOrEqual(t, len(admitted), 8, "a tenant that is alone has all of it")
			for range 3 {
				require.Nil(t, send(b))
			}
			held.open()
			for _, done := range admitted {
				(<-done).OK()
			}
		})
	}
}

func TestOneTenantCannotTakeAllImportsOrTails(t *testing.T) {
	t.Parallel()
	g, a, b := startShared(t)
	for i := range 4 {
		stall(t, g, fmt.Sprintf("/api/v1/sessions/%d/import", i), 1000)
	}
	a.Session("s").Post("/import", dialogue("A", "a")).Refused(http.StatusServiceUnavailable, "imports")
	b.Session("s").Post("/import", dialogue("A", "a")).OK()

	watch := func(c *tn.Client) int {
		tail, err := c.Open(t.Context(), http.MethodGet, "/api/v1/events", nil)
		require.NoError(t, err)
		t.Cleanup(func() { _ = tail.Body.Close() })
		return tail.StatusCode
	}
	for range 256 {
		require.Equal(t, http.StatusOK, watch(a))
	}
	assert.Equal(t, http.StatusTooManyRequests, watch(a))
	assert.Equal(t, http.StatusOK, watch(b))
}

func TestEveryRouteIsAdmittedByWhatItsBodyWillCost(t *testing.T) {
	t.Parallel()
	g, held := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-memory=2MiB"}}), newLatch()
	g.Model.SetRespond(held.hold)
	first := inBackground(func() tn.Response { return g.Session("held").Chat(tn.User(padded("", 20_000))) })
	held.await(g)

	const s = "/api/v1/sessions/s"
	many := jsonText(t, exchanges("m", 500, 0))
	chat := `{"model":"m","advancementKey":"k","max_tokens":9,"messages":` + many + `}`
	for _, path := range []string{"/v1/chat/completions", "/s/s/v1/messages", "/auto/v1/responses", "/v1/messages/count_tokens", s + "/turns", s + "/entries", s + "/import"} {
		assert.Contains(t, g.Do(http.MethodPost, path, chat).Body, "max-inflight-memory", path)
	}
	g.Do(http.MethodPost, s+"/import", gzipped(t, many)).Refused(http.StatusServiceUnavailable, "max-inflight-memory")
	g.Session("plain").Commit("k", dialogue(strings.Repeat("{},", len(many)/3), "as many bytes")...).OK()
	held.open()
	(<-first).OK()
	g.Do(http.MethodPost, s+"/import", gzipped(t, many)).OK()
}

func TestABodyOfTooManyObjectsIsRefusedBeforeItIsParsed(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-import-bytes=8MiB"}})
	parts := `{"role":"user","content":[` + strings.Repeat(`{},`, 1<<19) + `{}]}`
	s := g.Session("s")
	g.Do(http.MethodPost, s.Path("/turns"), `{"messages":[`+parts+`]}`).Refused(http.StatusRequestEntityTooLarge, "JSON objects", "max-request-bytes")
	g.Do(http.MethodPost, s.Path("/import"), gzipped(t, `[`+parts+`]`)).Refused(http.StatusRequestEntityTooLarge, "JSON objects", "max-import-bytes")
	history := `{"model":"m","messages":[` + parts + `,{"role":"assistant","content":"A"},{"role":"user","content":"Q"}]}`
	g.Do(http.MethodPost, s.ChatPath(), history).Refused(http.StatusBadRequest, "Compact the conversation")
}

func TestASmallRequestCountsItsSessionOnceUntilTheLastHasLeft(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-memory=1MiB"}})
	for _, key := range []string{"a", "b"} {
		g.Session(key).Commit("k", exchanges(key, 100, 0)...).OK()
	}
	g.Session("b").State() // which waits for the projections
	first := newLatch()
	g.Model.SetRespond(first.hold)
	ask := func() tn.Response { return g.Session("a").Chat(tn.User("hi")) }
	asked := inBackground(ask)
	first.await(g)
	g.Session("b").Chat(tn.User("hi")).Refused(http.StatusServiceUnavailable, "max-inflight-memory")
	assert.NotEmpty(t, g.Session("a").Texts())

	hangUp := stall(t, g, "/api/v1/sessions/a/turns", 1000)
	first.open()
	(<-asked).OK()
	g.Do(http.MethodGet, g.Session("b").Path("/messages"), nil).Refused(http.StatusServiceUnavailable, "max-inflight-memory")
	hangUp()
	g.Eventually("there is room again", func() bool {
		return g.Do(http.MethodGet, g.Session("b").Path("/messages"), nil).Status == http.StatusOK
	})
}

func TestASessionCountsByItsBytesHoweverARequestComesToIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-memory=1MiB"}})
	const responses, chat = "/auto/v1/responses", "/auto/v1/chat/completions"
	// The session is long only by its system prompt, which later requests need not send.
	first := g.Do(http.MethodPost, responses, tn.Object{"model": "m", "instructions": strings.Repeat("word ", 60_000), "input": "Q"}).OK()
	key, err := url.PathUnescape(first.Header.Get("X-Session-Key"))
	require.NoError(t, err)
	large := g.Session(key)
	large.Post("/subagents", tn.Object{"childSessionKey": "fork", "contextMode": "fork", "start": true}).OK()
	g.Session("fork").State() // which waits for the projections

	held := newLatch()
	g.Model.SetRespond(held.hold)
	other := inBackground(func() tn.Response { return g.Session("other").Chat(tn.User(padded("", 10_000))) })
	held.await(g)
	history := append(dialogue("Q", first.Get("output.0.content.0.text").String()), tn.User("more"))
	for name, r := range map[string]tn.Response{
		"by its key":     g.Do(http.MethodGet, large.Path("/messages"), nil),
		"by its fork":    g.Do(http.MethodGet, g.Session("fork").Path("/messages"), nil),
		"by its reply":   g.Do(http.MethodPost, responses, tn.Object{"model": "m", "previous_response_id": first.Get("id").String(), "input": "more"}),
		"by its history": g.Do(http.MethodPost, chat, tn.Object{"model": "m", "messages": history}),
	} {
		assert.Equal(t, http.StatusServiceUnavailable, r.Status, name)
		assert.Contains(t, r.Body, "max-inflight-memory", name)
	}
	g.Session("small").Commit("k", dialogue("Q", "A")...).OK()
	held.open()
	(<-other).OK()
	g.Do(http.MethodGet, large.Path("/messages"), nil).OK()
}

func TestEachReaderThatCopiesALogCountsItsCopy(t *testing.T) {
	t.Parallel()
	g, held := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-memory=2MiB"}}), newLatch()
	s := g.Session("s")
	get := func(path string) tn.Response { return g.Do(http.MethodGet, s.Path(path), nil) }
	s.Chat(tn.Object{"role": "system", "content": padded("", 80_000)}, tn.User("Q")).OK()
	prompt := "/prompts/" + get("/prompts").OK().Get("data.0.id").String()
	g.Model.SetRespond(held.hold)
	asked := inBackground(func() tn.Response { return s.Chat(tn.User("hi")) })
	held.await(g)

	get("/messages").OK() // which reads the session that is counted already
	copying := []string{prompt, prompt + "/sources", "/export", "/events", "/timeline"}
	for _, path := range copying {
		get(path).Refused(http.StatusServiceUnavailable, "max-inflight-memory")
	}
	s.Post("/fork", tn.Object{"key": "copy"}).Refused(http.StatusServiceUnavailable, "max-inflight-memory")
	held.open()
	(<-asked).OK()
	for _, path := range copying {
		g.Eventually("there is room for "+path, func() bool { return get(path).Status == http.StatusOK })
	}
}

func TestALiveTailWaitsForRoomForALargeFrame(t *testing.T) {
	t.Parallel()
	g, held := tn.Start(t, tn.Options{Flags: []string{"--max-inflight-memory=2MiB"}}), newLatch()
	s := g.Session("s")
	s.Say("first")
	const large = 600_000 // which is past what a record holds itself
	var isFreed atomic.Bool
	var readers sync.WaitGroup
	for _, path := range []string{"/api/v1/events", s.Path("/events?follow=true")} {
		tail, err := g.Open(t.Context(), http.MethodGet, path, nil)
		require.NoError(t, err)
		readers.Go(func() {
			defer tail.Body.Close()
			_, err := io.CopyN(io.Discard, tail.Body, large)
			assert.NoError(t, err, path)
			assert.True(t, isFreed.Load(), path)
		})
	}
	g.Model.SetRespond(held.hold)
	asked := inBackground(func() tn.Response { return s.Chat(tn.User(strings.Repeat("information ", large/12+1))) })
	held.await(g)
	g.Eventually("the frame can be read", func() bool {
		return g.Do(http.MethodGet, s.Path("/timeline"), nil).Status == http.StatusServiceUnavailable
	})
	g.Do(http.MethodGet, "/api/v1/admin/doctor", nil).OK()
	isFreed.Store(true)
	held.open()
	(<-asked).OK()
	readers.Wait()
}
