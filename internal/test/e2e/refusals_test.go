package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// refusal is a provider's error, with what should be done about it.
type refusal struct {
	Provider, Action string
	Status           int
	Body             json.RawMessage
}

func (r refusal) response() testmodel.Response {
	return testmodel.Response{Status: r.Status, Body: string(r.Body)}
}

// The wordings are made up, in the manner of real ones.
var (
	tooLong     = refusal{"long", "compact", 400, []byte(`{"error":"The prompt is too long"}`)}
	tooHeavy    = refusal{"heavy", "shrink_bytes", 413, []byte(`{}`)}
	capTooHigh  = refusal{"cap", "lower_max_tokens", 400, []byte(`{"error":"max_tokens may be at most 3000"}`)}
	rateLimited = refusal{"rate", "back_off", 429, []byte(`{"error":"Rate limit. Try again in 3ms"}`)}
	overCeiling = refusal{"ceiling", "shrink_or_fail_over", 429, []byte(`{"error":"Tokens per min: limit 5000, requested 9000"}`)}
)

func TestEachRefusalGetsItsAction(t *testing.T) {
	t.Parallel()
	checkActions(t, []refusal{
		tooLong, tooHeavy, capTooHigh, rateLimited, overCeiling,
		{"full", "lower_max_tokens", 400, []byte(`{"error":"The maximum context length is 7000. You requested 7900 tokens (900 in the messages, 7000 in the completion)"}`)},
		{"both", "lower_max_tokens_or_compact", 400, []byte(`{"error":"Input and max_tokens exceed the context limit: 6000 + 5000 > 10000"}`)},
		{"busy", "back_off", 529, []byte(`{"error":"Overloaded. Retry in 1ms"}`)},
		{"quota", "fail", 429, []byte(`{"error":"Your quota is gone"}`)},
		{"broken", "fail", 500, []byte(`{"error":"Something broke"}`)},
	})
}

func TestRealDataProviderErrorsGetTheirActions(t *testing.T) {
	t.Parallel()
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder that holds provider-errors.json")
	}
	data, err := os.ReadFile(filepath.Join(dir, "provider-errors.json"))
	require.NoError(t, err)
	var rows []refusal
	require.NoError(t, json.Unmarshal(data, &rows))
	require.NotEmpty(t, rows)
	checkActions(t, rows)
}

// checkActions has the model give each refusal once, to a session with history, and then
// always. What is learned of a model is kept, so each case has its own.
func checkActions(t *testing.T, rows []refusal) {
	g := tn.Start(t, tn.Options{Flags: []string{"--context-window=1000000", "--max-retry-wait=300ms"}})
	for i, row := range rows {
		for _, stream := range []bool{false, true} {
			name := fmt.Sprint(i, "-", row.Provider, "-", stream)
			session := func(suffix string) tn.Session {
				s := g.Session(name+suffix).With("model", name+suffix).With("stream", stream)
				s.Commit("history", exchanges("h", 10, 200)...).OK()
				return s
			}
			t.Run(name, func(t *testing.T) {
				switch row.Action {
				case "lower_max_tokens":
					checkAction(t, g, session("-uncapped"), row)
					fallthrough
				case "lower_max_tokens_or_compact":
					checkAction(t, g, session("").With("max_tokens", 200_000), row)
				default:
					checkAction(t, g, session(""), row)
				}
				checkItEnds(t, g, session("-always"), row)
			})
		}
	}
}

func checkAction(t *testing.T, g *tn.Gateway, s tn.Session, row refusal) {
	before := len(turnCalls(g))
	scriptTurns(g, row.response())
	reply := s.Chat(tn.User("the question"))
	calls := turnCalls(g)[before:]

	// A longer wait than max-retry-wait is the client's.
	if row.Action == "fail" || row.Action == "repair_or_fail" || bytes.Contains(row.Body, []byte("after 60 seconds")) {
		assert.Equal(t, row.Action == "back_off", reply.Refused(row.Status).Header.Get("Retry-After") == "60")
		assert.Len(t, calls, 1)
		assert.Zero(t, compactionCount(s))
		return
	}
	require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	require.Len(t, calls, 2)
	first, second := calls[0], calls[1]
	assert.Contains(t, reply.Text(), "Reply to")
	assert.Equal(t, "the question", second.LastText())
	assert.Len(t, s.Messages(), 22, "the transcript is whole")
	assertLogged(t, s, calls)

	compacted := compactionCount(s) > 0
	lowered := capOf(second) > 0 && (capOf(first) == 0 || capOf(second) < capOf(first))
	switch row.Action {
	case "compact":
		if !compacted { // one real refusal names a window of 256 tokens, where the prompt can only be trimmed
			assert.Contains(t, jsonText(t, column(s.Events("compaction.skipped"), "data.reason")), "too small to summarise in")
		}
		assert.Less(t, second.Tokens, first.Tokens)
	case "lower_max_tokens_or_compact":
		assert.True(t, lowered || compacted && second.Tokens < first.Tokens)
	case "shrink_bytes":
		assert.LessOrEqual(t, len(second.Body), len(first.Body)/2)
	case "lower_max_tokens":
		assert.True(t, lowered && !compacted, "from %d to %d", capOf(first), capOf(second))
		assert.Equal(t, first.Messages, second.Messages)
	case "back_off":
		assert.False(t, compacted)
		assert.Equal(t, first.Body, second.Body)
	case "shrink_or_fail_over":
		assert.Less(t, second.Tokens, first.Tokens*3/4)
		assert.NotEmpty(t, reply.Header.Get("X-Context-Trimmed"))
		assert.Contains(t, sentText(second), "left out")
		s.Say("next")
		assert.Greater(t, lastTurnCall(g).Tokens, first.Tokens, "the next step starts whole")
		assert.Zero(t, compactionCount(s))
	default:
		t.Fatal("unknown action", row.Action)
	}
}

func checkItEnds(t *testing.T, g *tn.Gateway, s tn.Session, row refusal) {
	before := len(turnCalls(g))
	scriptTurns(g, slices.Repeat([]testmodel.Response{row.response()}, 10)...)
	reply := s.Chat(tn.User("the question"))
	assert.LessOrEqual(t, len(turnCalls(g))-before, 4)
	assert.Len(t, s.Messages(), 20)
	switch row.Action {
	case "compact", "lower_max_tokens_or_compact":
		assert.Equal(t, "context_length_exceeded", reply.Refused(http.StatusBadRequest).Get("error.code").Str)
	case "shrink_bytes":
		reply.Refused(http.StatusRequestEntityTooLarge)
	default:
		reply.Refused(row.Status)
		assert.Zero(t, compactionCount(s))
		assert.Equal(t, row.Action == "back_off", reply.Header.Get("Retry-After") != "")
		assert.Equal(t, row.Status == http.StatusTooManyRequests && row.Action != "back_off", reply.Header.Get("X-Should-Retry") == "false")
	}
}

func capOf(c testmodel.Call) int64 { return gjson.GetBytes(c.Body, "max_tokens").Int() }

// assertLogged checks that each of the turns' calls is a prompt of its own, which reproduces.
func assertLogged(t *testing.T, s tn.Session, calls []testmodel.Call) {
	t.Helper()
	prompts := slices.DeleteFunc(s.List(s.Path("/prompts")), func(p gjson.Result) bool { return p.Get("purpose").Str != "turn" })
	require.Len(t, prompts, len(calls))
	for i, p := range prompts {
		assert.Equal(t, string(calls[i].Body), s.Do(http.MethodGet, s.Path("/prompts/"+p.Get("id").Str), nil).Body)
	}
}

func TestRefusalsOfAllKindsShareOneBound(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	s.Commit("history", exchanges("h", 10, 400)...).OK()
	var script []testmodel.Response
	for _, r := range []refusal{rateLimited, capTooHigh, overCeiling, tooLong, rateLimited, tooLong, rateLimited} {
		script = append(script, r.response())
	}
	scriptTurns(g, script...)
	s.Chat(tn.User("hi")).Refused(http.StatusBadRequest, "too long")
	assert.Len(t, turnCalls(g), 6)
	assertLogged(t, s, turnCalls(g))
	assert.Equal(t, []string{"rate_limit", "output_cap", "request_ceiling", "", "rate_limit", ""}, column(s.Events("model.failed"), "data.cause"))
}

func TestAnOutputCapIsRemembered(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	scriptTurns(g, capTooHigh.response())
	g.Session("a").With("max_tokens", 9000).Say("hi")
	g.Session("b").With("max_tokens", 9000).Say("hi")
	g.Session("c").With("max_tokens", 100).Say("hi")
	g.Session("d").Say("hi")
	g.Session("e").With("max_tokens", 9000).With("model", "other").Say("hi")
	var caps []int64
	for _, c := range turnCalls(g) {
		caps = append(caps, capOf(c))
	}
	assert.Equal(t, []int64{9000, 3000, 3000, 100, 0, 9000}, caps)
}

func TestConfiguredCapsHold(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("models: {test: {context-window: 100000, max-input-tokens: 3000, max-output-tokens: 500}}"), 0o600))
	g := tn.Start(t, tn.Options{Flags: []string{"--config=" + file}})
	s := g.Session("s").With("model", "test").With("max_tokens", 9000)
	s.Commit("history", exchanges("h", 10, 400)...).OK()
	s.Say("hi")
	assert.EqualValues(t, 500, capOf(lastTurnCall(g)))
	assert.NotEmpty(t, summaryCalls(g))
	for _, c := range g.Model.Calls() {
		assert.LessOrEqual(t, c.Tokens, 3000)
	}
}

func TestACeilingCutsATurnForOneStepOnly(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	scriptTurns(g, callingTools("a"), overCeiling.response(), callingTools("b"))
	s.Say("read")
	assert.Equal(t, "1", s.Chat(tn.Result("a", padded("", 8000))).OK().Header.Get("X-Context-Trimmed"))
	assert.Less(t, lastTurnCall(g).Tokens, 5000)
	s.Chat(tn.Result("b", "done")).OK()
	assert.Greater(t, lastTurnCall(g).Tokens, 8000)
	assertLogged(t, s, turnCalls(g))
}

func TestASummaryWaitsAndLowersItsCap(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	s.Commit("history", exchanges("h", 10, 200)...).OK()
	scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
		if len(summaryCalls(g)) == 1 {
			return rateLimited.response()
		} else if capOf(*c) != 3000 {
			return capTooHigh.response()
		}
		return testmodel.Default(c)
	})
	compactNow(t, s)
	prompts := s.List(s.Path("/prompts"))
	require.Equal(t, []string{"failed", "failed", "replied"}, column(prompts, "status"))
	assert.Equal(t, string(summaryCalls(g)[2].Body), fetch(g, s.Path("/prompts/"+prompts[2].Get("id").Str)).Body)
}

func TestAWaitIsHonouredAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-retry-wait=1h"}})
	s := g.Session("s")
	scriptTurns(g, testmodel.Response{Status: 429, Header: http.Header{"Retry-After-Ms": {"400"}}})
	start := time.Now()
	s.Say("first")
	assert.GreaterOrEqual(t, time.Since(start), 400*time.Millisecond)

	scriptTurns(g, testmodel.Response{Status: 429, Header: http.Header{"Retry-After": {"3000"}}})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if resp, err := g.Open(ctx, http.MethodPost, s.ChatPath(), tn.Object{"model": "test", "messages": []any{tn.User("second")}}); err == nil {
			resp.Body.Close()
		}
	}()
	g.Eventually("the step waits", func() bool { return len(s.Events("model.failed")) == 2 })
	cancel()
	s.Say("third")
	assert.Len(t, s.Events("step.failed"), 1)
}
