package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const completionsPath = "/v1/chat/completions"

func greeting() tn.Object { return tn.Object{"model": "test", "messages": dialogue("hi")} }

// liveStream is a stream of server-sent events that is read as it arrives.
type liveStream struct {
	t      testing.TB
	lines  *bufio.Reader
	hangUp func()
	// lastID is the latest event id that has been read.
	lastID string
}

func openLiveStream(c *tn.Client, method, path string, body any, headers ...string) *liveStream {
	ctx, cancel := context.WithTimeout(c.T.Context(), time.Minute)
	c.T.Cleanup(cancel)
	resp, err := c.Open(ctx, method, path, body, headers...)
	require.NoError(c.T, err)
	c.T.Cleanup(func() { _ = resp.Body.Close() })
	require.Equal(c.T, "text/event-stream", resp.Header.Get("Content-Type"))
	return &liveStream{t: c.T, lines: bufio.NewReader(resp.Body), hangUp: cancel}
}

func streamGreeting(s tn.Session) *liveStream {
	return openLiveStream(s.Client, http.MethodPost, s.ChatPath(), s.With("stream", true).With("messages", dialogue("hi")).Fields)
}

// until returns the data of the next events, through the first that holds text.
func (s *liveStream) until(text string) (events []gjson.Result) {
	s.t.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		require.NoError(s.t, err, "the stream ended before %s", text)
		if id, ok := strings.CutPrefix(line, "id: "); ok {
			s.lastID = strings.TrimSpace(id)
		}
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			if events = append(events, gjson.Parse(data)); strings.Contains(data, text) {
				return events
			}
		}
	}
}

// pauseStream makes the model wait at the latch after the first piece of its text.
func pauseStream(g *tn.Gateway, l *latch) {
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: "one two six ten ", Between: func(sent int) {
			if sent == 2 {
				l.wait(c.Context)
			}
		}}
	})
}

// In these scripts a capital is a user's message, and a small letter the assistant's.
func TestTheHistoryTable(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for name, c := range map[string]struct{ mode, sent, want, branchedAfter string }{
		"no assistant message": {"", "A", "A a B b C c A", ""},
		"the whole history":    {"", "A a B b C c D", "A a B b C c D", ""},
		"its tail":             {"", "C c D", "A a B b C c D", ""},
		"a regenerate":         {"", "A a B b C", "A a B b C", "b"},
		"an edited request":    {"", "A a X", "A a X", "a"},
		"an edited reply":      {"", "A x B", "A x B", "A"},
		"an earlier stretch":   {"", "B b X", "A a B b X", "b"},
		"no match":             {"", "X x Y", "X x Y", "start"},
		"delta":                {"delta", "C c D", "A a B b C c C c D", ""},
		"full":                 {"full", "X x Y", "X x Y", "start"},
		"full, the first turn": {"full", "A", "A", "start"},
	} {
		s := g.Session(name).WithHeader("X-Session-History", c.mode)
		stored := strings.Fields("A a B b C c")
		s.Commit("k", dialogue(stored...)...).OK()
		ids := map[string]string{"start": "start"}
		for i, id := range column(s.List(s.Path("/messages")), "id") {
			ids[stored[i]] = id
		}

		reply := s.Chat(dialogue(strings.Fields(c.sent)...)...)
		assert.Equal(t, ids[c.branchedAfter], reply.OK().Header.Get("X-Session-Branched"), name)
		assert.Equal(t, strings.Fields(c.want), sentTexts(lastTurnCall(g)), name)
		assert.Equal(t, append(strings.Fields(c.want), reply.Text()), s.Texts(), name)
		assert.Contains(t, fetch(g, s.Path("/events")).Body, ids["c"], "the old branch stays in the log")
	}
}

func TestHistoryMayBeSerialisedAnotherWay(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, calls := g.Session("a"), tn.Calls("c")
	calls["reasoning_content"] = "Hmm."
	s.Chat(tn.User("A"), calls, tn.Result("c", "r")).OK() // an empty session takes it all as new
	stored := s.Texts()

	calls = tn.Calls("c")
	calls["content"] = ""
	parts := tn.Object{"role": "user", "content": []tn.Object{{"type": "text", "text": "A"}}}
	reply := s.Chat(tn.System("New."), parts, calls, tn.Result("c", "r"), tn.Assistant(stored[3]), tn.User("B")).OK()
	assert.Empty(t, reply.Header.Get("X-Session-Branched"))
	assert.Equal(t, append(stored, "B", reply.Text()), s.Texts())
}

func TestAFailedEditRestoresTheOldBranch(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, edit := range []string{"A a X", "A edited B"} {
		s := g.Session(edit).Keyed("edit")
		s.Commit("k", dialogue("A", "a", "B", "b")...).OK()
		scriptTurns(g, testmodel.Response{Status: http.StatusInternalServerError})
		s.Chat(dialogue(strings.Fields(edit)...)...).Refused(http.StatusInternalServerError)
		assert.Equal(t, []string{"A", "a", "B", "b"}, s.Texts())

		reply := s.Chat(dialogue(strings.Fields(edit)...)...).OK()
		assert.Equal(t, append(strings.Fields(edit), reply.Text()), s.Texts())
	}
}

func TestARetryBringsBackTheResultsThatARestoreUndid(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a").Keyed("retry")
	s.Commit("k", tn.User("A"), tn.Calls("c", "d"), tn.Result("c", "one")).OK()
	request := []any{tn.Result("c", "one"), tn.Result("d", "two"), tn.User("B")}
	scriptTurns(g, testmodel.Response{Status: http.StatusInternalServerError})
	s.Chat(request...).Refused(http.StatusInternalServerError)
	reply := s.Chat(request...).OK()
	assert.Equal(t, []string{"A", "", "one", "two", "B", reply.Text()}, s.Texts())
}

func TestThreeWaysNameASession(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("agent:main/1")
	g.Do(http.MethodPost, completionsPath, greeting(), "X-Session-Key", s.Key).OK()
	g.Do(http.MethodPost, completionsPath, greeting(), "X-OpenClaw-Session-Key", s.Key).OK()
	g.Do(http.MethodPost, s.ChatPath(), greeting()).OK()
	g.Do(http.MethodPost, s.ChatPath(), greeting(), "X-Session-Key", s.Key).OK()
	g.Do(http.MethodPost, s.ChatPath(), greeting(), "X-Session-Key", "other").Refused(http.StatusBadRequest, "different sessions")
	assert.Len(t, s.Messages(), 8)
	assert.Equal(t, []string{s.Key}, column(g.List("/api/v1/sessions"), "key"))
	for _, path := range []string{"/v1/models", "/s/a/v1/models"} {
		assert.Equal(t, "test-model", fetch(g, path).OK().Get("data.0.id").Str)
	}
}

func TestWithoutAKeyARequestPassesThrough(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, stream := range []bool{false, true} {
		body := fmt.Sprintf(`{ "user": "alice", "n": 2, "stream": %t, "messages": [{"role": "user", "content": "/new"}], "model": "test" }`, stream)
		reply := g.Do(http.MethodPost, completionsPath, body, "Idempotency-Key", "k").OK()
		assert.Equal(t, body, string(lastTurnCall(g).Body))
		assert.Equal(t, "Reply to message 1.", reply.Text())
		assert.Empty(t, reply.Header.Get("X-Turn-Id"))
	}
	assert.Empty(t, g.List("/api/v1/sessions"), "the user field names no session")

	g.Session("a").With("user", "alice").Say("hi")
	assert.Equal(t, []string{"a"}, column(g.List("/api/v1/sessions"), "key"))
}

func TestUnknownFieldsPassBothWays(t *testing.T) {
	t.Parallel()
	const completion = `{"id":"x","x_top":[1],"choices":[{"index":0,"x_choice":{"a":null},"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"Hello.","x_message":1.50}}],"usage":{"prompt_tokens":9,"completion_tokens":2,"x_cost":0.1}}`
	const request = `{"model":"test","temperature":0.5,"x_top":{"n":12345678901234567890},"tools":[{"type":"x_tool"}],"messages":[` +
		`{"role":"developer","content":"Be brief.","x_system":1},{"role":"user","x_message":true,"content":[{"type":"text","text":"hi","x_part":"<&>"}]}]}`
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	scriptTurns(g, testmodel.Response{Status: http.StatusOK, Body: completion},
		testmodel.Response{Message: json.RawMessage(`{"role":"assistant","content":"Again.","x_delta":7}`)})
	assert.JSONEq(t, completion, g.Do(http.MethodPost, s.ChatPath(), request).OK().Body)
	assert.JSONEq(t, request, string(lastTurnCall(g).Body))
	assert.Contains(t, string(lastTurnCall(g).Body), "12345678901234567890")

	assert.Contains(t, s.With("stream", true).Say("more").Body, `"x_delta":7`)
	assert.NotRegexp(t, "Be brief|temperature|x_tool|x_top", string(lastTurnCall(g).Body), "these belonged to their request")
}

func TestImagesAreStoredAndSentAgain(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, image := g.Session("a"), picture(1, 1200<<10) // more than one frame of the log holds
	reply := s.Chat(image).OK().Text()
	g.Restart()
	assert.Empty(t, s.Chat(image, tn.Assistant(reply), tn.User("Sure?")).OK().Header.Get("X-Session-Branched"))
	assert.JSONEq(t, jsonText(t, image), string(lastTurnCall(g).Messages[0].Raw))
	assert.Len(t, lastTurnCall(g).Messages, 3)
}

func TestRepliesCarryTheirHeaders(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, stream := range []bool{false, true} {
		s := g.Session(fmt.Sprint(stream)).With("stream", stream)
		scriptTurns(g, callingTools("c"))
		first, second, next := s.Say("go").Header, s.Chat(tn.Result("c", "r")).OK().Header, s.Say("more").Header
		assert.Equal(t, "legacy", first.Get("X-Context-Engine"))
		assert.Contains(t, first.Get("Server-Timing"), "assemble;dur=")
		assert.Empty(t, first.Get("X-Context-Degraded"))
		assert.Equal(t, first.Get("X-Turn-Id"), second.Get("X-Turn-Id"), "a tool loop is one turn")
		assert.NotEqual(t, first.Get("X-Turn-Id"), next.Get("X-Turn-Id"))
	}
}

func TestRequestsQueueInOrder(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-waiting=2"}})
	s, permits := g.Session("a"), make(chan struct{}, 8)
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		select {
		case <-permits:
		case <-c.Context.Done():
		}
		return testmodel.Response{Text: "ok"}
	})
	replies := make(chan tn.Response, 16)
	send := func(text string, copies int) {
		for range copies {
			go func() { replies <- s.Chat(tn.User(text)) }()
		}
	}
	// One more is sent than there is room for, so a refusal shows that the rest are waiting.
	send("0", 4)
	refusal := (<-replies).Refused(http.StatusTooManyRequests, "max-waiting")
	assert.NotEmpty(t, refusal.Header.Get("Retry-After"))
	for _, text := range []string{"1", "2", "3"} {
		permits <- struct{}{}
		(<-replies).OK()
		send(text, 2)
		(<-replies).Refused(http.StatusTooManyRequests)
	}
	close(permits)
	for range 3 {
		(<-replies).OK()
	}
	want := strings.Fields("0 ok 0 ok 0 ok 1 ok 2 ok 3 ok")
	assert.Equal(t, want, s.Texts())
	assert.Equal(t, want[:11], sentTexts(lastTurnCall(g)))
}

func TestAStreamIsRelayedAtOnceAndEndsOnceDurable(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, rest := g.Session("a"), newLatch()
	pauseStream(g, rest)
	stream := streamGreeting(s)
	stream.until("one ")
	assert.Empty(t, s.Messages())
	rest.open()

	stream.until(`"finish_reason":"stop"`)
	assert.Equal(t, []string{"hi", "one two six ten "}, s.Texts())
	assert.Len(t, stream.until("[DONE]"), 1, "usage that the client did not ask for is hidden")
	assert.Positive(t, s.State().Get("billedTokens.input").Int())
	assert.Contains(t, s.With("stream", true).With("stream_options", tn.Object{"include_usage": true}).Say("more").Body, "prompt_tokens")
}

func TestT6_ACutReplyCommitsNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s, cut := g.Session("a").Keyed("k"), testmodel.Response{Text: "one two six ten ", Cut: true}
	scriptTurns(g, cut, cut)
	s.Chat(tn.User("hi")).Refused(http.StatusBadGateway)
	streamed := s.With("stream", true).Chat(tn.User("hi")).OK()
	assert.Contains(t, streamed.Body, `data: {"error":`)
	assert.NotRegexp(t, `\[DONE\]|"finish_reason":"`, streamed.Body)
	assert.Empty(t, s.Events("model.replied", "turn.committed"))

	reply := s.Say("hi")
	assert.Equal(t, []string{"hi", reply.Text()}, s.Texts())
}

func TestT6_AClientThatLeavesCommitsNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	pauseStream(g, newLatch())
	stream := streamGreeting(s)
	stream.until("one ")
	stream.hangUp()
	g.Eventually("the step fails", func() bool { return len(s.Events("step.failed")) == 1 })

	reply := newLatch()
	g.Model.SetRespond(reply.hold)
	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		<-reply.reached
		hangUp()
	}()
	_, err := g.Open(ctx, http.MethodPost, s.ChatPath(), greeting()) //nolint:bodyclose // there is no response
	require.ErrorIs(t, err, context.Canceled)
	g.Eventually("the step fails", func() bool { return len(s.Events("step.failed")) == 2 })
	g.Eventually("the model's calls are cancelled", func() bool {
		return !slices.ContainsFunc(g.Model.Calls(), func(c testmodel.Call) bool { return c.Context.Err() == nil })
	})

	assert.Empty(t, s.Events("model.replied", "turn.committed"))
	g.Model.SetRespond(nil)
	s.Say("again")
	assert.Equal(t, []string{"again"}, sentTexts(lastTurnCall(g)))
}

func TestT6_TheNextUserMessageAcceptsAnAbandonedLoop(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	scriptTurns(g, callingTools("c"), callingTools("d"))
	s.Say("go")
	s.Chat(tn.Result("c", "done")).OK()
	g.Restart()
	assert.Equal(t, "waiting", s.State().Get("state").Str)
	assert.Empty(t, s.Messages())

	reply := s.Say("stop")
	assert.Equal(t, []string{"go", "", "done", "", "stop", reply.Text()}, s.Texts())
	assert.Equal(t, []string{"abandoned", ""}, column(s.Events("turn.committed"), "data.reason"))
}

func TestT6_AnIdleLoopIsAcceptedAfterItsTimeout(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--turn-idle-timeout=50ms"}})
	s := g.Session("a")
	scriptTurns(g, callingTools("c"))
	s.Say("go")
	g.Eventually("the turn is accepted", func() bool { return s.State().Get("state").Str == "idle" })
	assert.Equal(t, []string{"abandoned"}, column(s.Events("turn.committed"), "data.reason"))

	reply := s.Chat(tn.Result("c", "late")).OK()
	assert.Equal(t, []string{"go", "", "late"}, sentTexts(lastTurnCall(g)))
	assert.Equal(t, []string{"go", "", "late", reply.Text()}, s.Texts())
}

func TestUpstreamErrorsReachTheClient(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for name, c := range map[string]struct {
		response        testmodel.Response
		status          int
		mention, header string
	}{
		"a rate limit": {testmodel.Response{
			Status: 429, Body: `{"error":{"message":"Limit of 30000 tokens per min reached.","code":"rate_limit_exceeded"}}`, Header: http.Header{"Retry-After": {"7"}},
		}, 429, "tokens per min", "7"},
		"a string":           {testmodel.Response{Status: 404, Body: `{"error":"no such model"}`}, 404, "no such model", ""},
		"a proxy's page":     {testmodel.Response{Status: 502, Body: `<html><body>Bad Gateway</body></html>`}, 502, "Bad Gateway", ""},
		"an error under 200": {testmodel.Response{Status: 200, Body: `{"error":{"message":"The worker crashed."}}`}, 502, "worker crashed", ""},
		"not a completion":   {testmodel.Response{Status: 200, Body: `hello`}, 502, "upstream", ""},
	} {
		for _, stream := range []bool{false, true} {
			s := g.Session(name).With("stream", stream)
			scriptTurns(g, c.response)
			assert.Equal(t, c.header, s.Chat(tn.User("hi")).Refused(c.status, c.mention).Header.Get("Retry-After"), name)
			assert.Empty(t, s.Messages(), name)
		}
	}
	assert.Len(t, g.Model.Calls(), 10, "none is retried")
}

func TestAnUnreachableUpstreamIsNamed(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	g := tn.Start(t, tn.Options{Flags: []string{"--upstream=http://" + address + "/v1"}})
	require.NoError(t, listener.Close())

	s := g.Session("a")
	for _, reply := range []tn.Response{s.Chat(tn.User("hi")), g.Do(http.MethodPost, completionsPath, greeting()), fetch(g, "/v1/models")} {
		reply.Refused(http.StatusBadGateway, "cannot reach the upstream", address)
	}
	assert.Empty(t, s.Messages())
}

func TestTheClientsCredentialsStayAtTheGateway(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{"": "", "sk-upstream-0123456789": "Bearer sk-upstream-0123456789"} {
		g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_UPSTREAM_KEY": key}})
		s := g.Session("a")
		for _, path := range []string{s.ChatPath(), completionsPath} {
			g.Do(http.MethodPost, path, greeting(), "Authorization", "Bearer of-the-client", "Cookie", "of-the-client").OK()
			sent := lastTurnCall(g).Header
			assert.Equal(t, want, sent.Get("Authorization"))
			assert.NotContains(t, fmt.Sprint(sent), "of-the-client")
		}
		assert.NotRegexp(t, "of-the-client|sk-upstream", fetch(g, s.Path("/events")).Body+g.Log())
	}
}

func TestAnUpstreamThatEchoesItsKeyLeaksNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Key: "another"}, Env: map[string]string{"PIPELINE_UPSTREAM_KEY": "sk-upstream-0123456789"}})
	s := g.Session("a")
	for _, path := range []string{s.ChatPath(), completionsPath} {
		assert.NotContains(t, g.Do(http.MethodPost, path, greeting()).Refused(http.StatusUnauthorized).Body, "0123456789")
	}
	assert.NotContains(t, fetch(g, s.Path("/events")).Body+g.Log(), "0123456789")
}
