package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestListsArePagedOldestFirst(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	assert.JSONEq(t, `{"data":[],"next":""}`, fetch(g, "/api/v1/sessions").OK().Body)
	keys := []string{"e", "d", "c", "b", "a"}
	s := g.Session(keys[0])
	for _, key := range keys {
		s.Say(key)
		g.Session(key).Say("hi")
	}
	g.Eventually("the last notes are written", func() bool {
		events := s.Events()
		return events[len(events)-1].Get("type").Str == "engine.advanced"
	})
	assert.Equal(t, keys, column(g.List("/api/v1/sessions"), "key"))
	for _, path := range []string{"/api/v1/sessions", s.Path("/messages"), s.Path("/events"), s.Path("/prompts")} {
		const identity = "[id,key]"
		whole := column(fetch(g, path).OK().Get("data").Array(), identity)
		for _, limit := range []int{1, 2, len(whole)} {
			assert.Equal(t, whole, column(g.List(fmt.Sprint(path, "?limit=", limit)), identity), path)
		}
		assert.NotEmpty(t, fetch(g, path+"?limit=1").Get("next").Str, path)
		fetch(g, path+"?cursor=nonsense").Refused(http.StatusBadRequest, "cursor")
		fetch(g, path+"?limit=0").Refused(http.StatusBadRequest, "limit")
	}

	cursor := fetch(g, s.Path("/messages?limit=1")).Get("next").Str
	s.Post("/reset", nil).OK()
	fetch(g, s.Path("/messages?cursor="+cursor)).Refused(http.StatusConflict, "branch")
}

func TestTheLiveTailFollowsAndResumes(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	s.Say("first")
	tail := openLiveStream(&g.Client, http.MethodGet, s.Path("/events?follow=true"), nil)
	seen := tail.until("turn.committed")
	s.Say("second")
	seen = append(seen, tail.until("turn.committed")...)
	tail.hangUp()

	s.Say("third")
	g.Restart()
	tail = openLiveStream(&g.Client, http.MethodGet, s.Path("/events"), nil, "Accept", "text/event-stream", "Last-Event-ID", tail.lastID)
	seen = append(seen, tail.until("turn.committed")...)
	assert.Equal(t, column(s.Events()[:len(seen)], "@this"), column(seen, "@ugly"), "nothing is missed or repeated")
	assert.Contains(t, fmt.Sprint(seen), "third")

	s.Do(http.MethodDelete, s.Path(""), nil).OK()
	tail.until(`"error"`)
	_, err := io.ReadAll(tail.lines)
	assert.NoError(t, err, "a deletion ends the tail")
}

func TestPromptsAreTheBytesThatTheModelReceived(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 3000, "--max-prompt-bytes=20KiB")
	s := g.Session("a").With("temperature", 0.25)
	s.Chat(tn.System("Be <brief> & kind."), picture(1, 15_000)).OK()
	s.Chat(picture(2, 15_000)).OK()
	toolLoop(g, s, "漢字 \u2028 \"quoted\"", 4, 900)
	s.With("stream", true).With("max_tokens", 2900).Say("streamed")
	s.Commit("k", tn.User(padded("huge", 5000)), tn.Calls("f.read:0")).OK()
	scriptTurns(g, overflowWithoutFigures)
	s.Say("overflow")
	s.WithHeader("X-Session-History", "full").Say("branch")
	g.Restart()

	calls, prompts := g.Model.Calls(), s.List(s.Path("/prompts"))
	require.Len(t, prompts, len(calls))
	assert.Contains(t, column(prompts, "purpose"), "summary")
	for i, p := range prompts {
		assert.Equal(t, string(calls[i].Body), fetch(g, s.Path("/prompts/"+p.Get("id").Str)).OK().Body)
	}
	fetch(g, s.Path("/prompts/nonsense")).Refused(http.StatusNotFound, "nonsense")
	assertNoneRejected(t, g)
}

func TestAssembleGivesAHostAValidHistory(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	assert.Equal(t, "[]", s.Post("/assemble", tn.Object{"prompt": "hi"}).OK().Get("messages").Raw)
	assert.Empty(t, g.List("/api/v1/sessions"))

	s.Commit("k", append(exchanges("e", 5, 100), tn.User("go"), tn.Calls("f.read:0"))...).OK()
	whole := s.Post("/assemble", tn.Object{"prompt": "hi"}).OK()
	assert.Equal(t, "legacy", whole.Header.Get("X-Context-Engine"))
	assert.Equal(t, []string{"user", "assistant", "toolResult"}, column(whole.Get("messages").Array(), "role")[10:])
	assert.Greater(t, whole.Get("estimatedTokens").Int(), int64(1000))

	tight := s.Post("/assemble?format=openai", tn.Object{"prompt": "hi", "tokenBudget": 500}).OK()
	assert.NoError(t, testmodel.Check([]byte(tight.Body)))
	assert.LessOrEqual(t, testmodel.Count([]byte(tight.Body)), 500)
	assert.Positive(t, tight.Get("trimmed").Int())
	assert.Empty(t, g.Model.Calls())

	compactNow(t, s)
	assert.Equal(t, "compactionSummary", s.Post("/assemble", nil).OK().Get("messages.0.role").Str)
	assert.Len(t, s.Messages(), 12, "the transcript keeps what was compacted")
}

func TestAHostsTurnMayHaveEitherShape(t *testing.T) {
	t.Parallel()
	const asOpenAI = `[{"role":"user","content":"Read it.","name":"Ann"},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c","type":"function","function":{"name":"read","arguments":"{\"n\":1}"}}]},
		{"role":"tool","tool_call_id":"c","content":"Text."},{"role":"assistant","content":"Done."}]`
	const asEngine = `[{"role":"user","content":"Read it.","name":"Ann","timestamp":1700000000000},
		{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"read","arguments":{"n":1}}],"timestamp":1700000000000},
		{"role":"toolResult","toolCallId":"c","content":[{"type":"text","text":"Text."}],"timestamp":1700000000000},
		{"role":"assistant","content":[{"type":"text","text":"Done."}],"timestamp":1700000000000}]`
	g := tn.Start(t, tn.Options{})
	for name, messages := range map[string]string{
		"engine": asEngine,
		"openai": strings.ReplaceAll(asOpenAI, `{"role"`, `{"timestamp":1700000000000,"role"`),
	} {
		s := g.Session(name)
		assert.JSONEq(t, `{"status":"committed"}`, s.Post("/turns", `{"advancementKey":"k","messages":`+messages+`}`).OK().Body)
		assert.JSONEq(t, asEngine, fetch(g, s.Path("/messages")).Get("data.#.message").Raw, name)
		assert.JSONEq(t, asOpenAI, fetch(g, s.Path("/messages?format=openai")).Get("data").Raw, name)
		s.Say("more")
		assert.JSONEq(t, `{"role":"user","content":"Read it.","name":"Ann"}`, string(lastTurnCall(g).Messages[0].Raw))
		assert.NotContains(t, string(lastTurnCall(g).Body), "timestamp")
	}
}

func TestResetKeepsTheLogAndDeleteDoesNot(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	s.Say("a secret")
	before := s.State()
	assert.Equal(t, `["a","idle",2,1]`, before.Get("[key,state,messages,turns]").Raw)
	assert.Equal(t, "[0,0]", s.Post("/reset", nil).OK().Get("[messages,context.tokens]").Raw)
	assert.Contains(t, fetch(g, s.Path("/events")).Body, "a secret")

	s.Do(http.MethodDelete, s.Path(""), nil).OK()
	g.Restart()
	for _, route := range []string{"GET ", "DELETE ", "GET /messages", "GET /events", "GET /events?follow=true", "GET /prompts",
		"GET /prompts/x", "PUT /pins/x", "POST /reset", "POST /compact"} {
		method, rest, _ := strings.Cut(route, " ")
		s.Do(method, s.Path(rest), nil).Refused(http.StatusNotFound, `no session has the key "a"`)
	}
	assert.Empty(t, g.List("/api/v1/sessions"))

	s.Say("hi")
	assert.Equal(t, []string{"hi"}, sentTexts(lastTurnCall(g)))
	assert.NotEqual(t, before.Get("sessionId").Str, s.State().Get("sessionId").Str)
	assert.NotContains(t, fetch(g, s.Path("/events")).Body, "a secret")
}

func TestAnyUnicodeKeyNamesASessionOfItsOwn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	keys := []string{"a", "A", "a.b", "a.*", "*", ">", ".", "..", "/", "a/messages", "../a", "a b", "a+b", "%2F", "?#", "-",
		"会话", "é", "e\u0301", "👩‍👧", strings.Repeat("漢", 170) + "xx", " ", " a ", "a\nb\x00"}
	for _, key := range keys {
		s := g.Session(key)
		s.Say(key)
		if key == strings.TrimSpace(key) && !strings.Contains(key, "\n") { // a header cannot hold the others
			g.Do(http.MethodPost, completionsPath, greeting(), "X-Session-Key", key).OK()
			assert.Len(t, s.Messages(), 4, key)
		}
	}
	g.Restart()
	assert.Equal(t, keys, column(g.List("/api/v1/sessions"), "key"))
	for _, key := range slices.Backward(keys) {
		s := g.Session(key)
		assert.Equal(t, key, s.Texts()[0])
		assert.Equal(t, key, s.Do(http.MethodDelete, s.Path(""), nil).OK().Get("key").Str)
	}
	assert.Empty(t, g.List("/api/v1/sessions"))
}

func TestHealthEnginesAndMetrics(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	fetch(g, "/healthz").OK()
	fetch(g, "/readyz").OK()
	assert.Equal(t, `["legacy",true,"ready"]`, fetch(g, "/api/v1/engines").OK().Get("data.0.[id,selected,state]").Raw)

	s := g.Session("private").Keyed("k")
	s.Say("hi")
	s.Say("hi")
	s.Commit("host", dialogue("A", "a")...).OK()
	metrics := fetch(g, "/metrics").OK().Body
	for _, line := range []string{
		`pipeline_chat_requests_total{engine="legacy",outcome="committed"} 1`,
		`pipeline_chat_requests_total{engine="legacy",outcome="replayed"} 1`,
		`pipeline_host_commits_total{status="committed"} 1`,
		`pipeline_http_requests_total{code="200",route="/s/{key}/v1/chat/completions"} 2`,
		fmt.Sprint(`pipeline_model_tokens_total{direction="input"} `, lastTurnCall(g).Tokens),
	} {
		assert.Contains(t, metrics, line+"\n")
	}
	assert.NotContains(t, metrics, "private")
}
