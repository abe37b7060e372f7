package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func findAt(s tn.Session, at, text string) tn.Response {
	s.T.Helper()
	return s.Do(http.MethodGet, s.Path("/prompts/"+at+"/sources?find="+url.QueryEscape(text)), nil).OK()
}

// finding gives whether the latest prompt had the text, and the fates of the entries that have it.
func finding(s tn.Session, text string) string {
	s.T.Helper()
	return findAt(s, "latest", text).Get("[seen,matches.#.fate]").Raw
}

func startOn(t *testing.T, api string, flags ...string) *tn.Gateway {
	return tn.Start(t, tn.Options{Model: testmodel.Config{API: api}, Flags: append(flags, "--upstream-api="+api)})
}

var backendAPIs = []string{"openai", "anthropic", "responses"}

func TestFindComparesDecodedContentOnEveryBackend(t *testing.T) {
	t.Parallel()
	for _, api := range backendAPIs {
		g := startOn(t, api)
		s := offering(g.Session("s"), "read").With("user", "setting-7").With("model", "model-7")
		scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: "call_7", Name: "read", Arguments: `{"path":"C:\\tmp\\a \"b\".txt\nÉté"}`}}})
		s.Chat(tn.System("Be terse."), tn.User("First line,\r\n\tsecond <line>.")).OK()
		long := strings.Repeat("the same start ", 9)
		s.Chat(tn.System("Be terse."), tn.Result("call_7", long+"and its end")).OK()

		for _, text := range []string{
			"line,\nSECOND <line>", "…st line, second…", `C:\tmp\a "b".txt été`, `{"path":"C:\\tmp`, long + "and its end",
		} {
			assert.Equal(t, `[true,["turn"]]`, finding(s, text), "%s: %s", api, text)
		}
		assert.Equal(t, `[true,[]]`, finding(s, "be terse"), api)
		for _, text := range []string{long + "and another end", "setting-7", "model-7", "call_7", "assistant", "messages", "calls read"} {
			assert.Equal(t, `[false,[]]`, finding(s, text), "%s: %s", api, text)
		}
	}
}

func TestFindTellsReasoningThatWasSentFromReasoningThatWasNot(t *testing.T) {
	t.Parallel()
	for profile, want := range map[string]string{"deepseek": `[true,["turn"]]`, "openai": `[false,["uncarried"]]`} {
		g := tn.Start(t, tn.Options{Flags: []string{"--upstream-profile=" + profile}})
		s := offering(g.Session("s"), "read")
		scriptTurns(g, testmodel.Response{Message: json.RawMessage(`{"role":"assistant","content":null,"reasoning_content":"Perhaps the cache.",` +
			`"tool_calls":[{"id":"c","type":"function","function":{"name":"read","arguments":"{}"}}]}`)})
		s.Say("why?")
		s.Chat(tn.Result("c", "data")).OK()
		assert.Equal(t, want, finding(s, "perhaps the cache"), profile)
	}
}

func TestFindSaysWhenTheTextLeftAndWhy(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	s.Say(padded("Leave db-3 alone.", 900))
	s.Say("two")
	scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"no, thanks"}}`})
	s.Chat(tn.User("a doomed question")).Refused(http.StatusBadRequest)
	compactNow(t, s)
	s.Say("four")
	s.Say("five")

	gone := findAt(s, "latest", "db-3")
	assert.Equal(t, `[false,5,3,4,"summarised"]`, gone.Get("[seen,turn,left.lastSeen.turn,left.at.turn,left.fate]").Raw)
	assert.Equal(t, gone.Get("summary").Str, gone.Get("left.summary").Str)
	assert.True(t, findAt(s, "2", "db-3").Get("seen").Bool())

	assert.Equal(t, `[false,["failed"]]`, finding(s, "doomed"))
	assert.Contains(t, findAt(s, "latest", "doomed").Get("matches.0.why").Str, "no, thanks")
	assert.Contains(t, findAt(s, "3", "doomed").Get("failure").Str, "no, thanks")
	s.Do(http.MethodGet, s.Path("/prompts/6/sources"), nil).Refused(http.StatusNotFound, "1 to 5")

	fork := g.Session(s.Post("/fork", tn.Object{}).OK().Get("key").Str)
	assert.Equal(t, `["context",false,["summarised"]]`, findAt(fork, "latest", "db-3").Get("[basis,seen,matches.#.fate]").Raw)
	fork.Say("six")
	assert.Equal(t, `[true,["history"]]`, finding(fork, "five"))
}

func TestFindTellsAnExcerptFromWhatItLacks(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	s := offering(g.Session("s"), "read")
	scriptTurns(g, callingTools("c"))
	s.Say("read it")
	s.Chat(tn.Result("c", padded("opening", 4000)+padded(" buried", 4000))).OK()
	assert.Equal(t, `[true,["excerpted"]]`, finding(s, "opening word"))
	cut := findAt(s, "latest", "word buried")
	assert.Equal(t, `[false,false,"sent as an excerpt, without this text"]`, cut.Get("[seen,matches.0.sent,matches.0.why]").Raw)
	assert.Equal(t, `[[2],["excerpted"]]`, cut.Get("[sent.2.from.#.position,omitted.#.fate]").Raw)
}

func TestAnEngineSaysWhereItsMessagesCameFrom(t *testing.T) {
	t.Parallel()
	e, g := newRecorder(), start(t, tn.Options{})
	e.on("assemble", func(_ context.Context, call recorded, result any) error {
		all := call.Params.(engine.AssembleParams).Messages
		if len(all) < 6 {
			return nil
		}
		digest := engine.Entry{Message: engine.NewMessage(engine.RoleUser, "Two things were said. One was: the gate code is 4417"), Sources: []engine.Source{
			{First: all[0].ID, Last: all[3].ID, Use: engine.Folded},
			{First: all[0].ID, Use: engine.Recalled, Reason: "it names the gate"},
			{First: "no such entry"}, {First: all[1].ID, Use: "yet to come"},
		}}
		edited := all[5]
		edited.Message = engine.NewMessage(engine.RoleAssistant, "shortened")
		result.(*engine.AssembleResult).Messages = []engine.Entry{digest, {Message: all[4].Message}, edited}
		return nil
	})
	connect(g, e, g.Node.BusURL())
	selectEngine(g, "rec").OK()
	s := g.Session("s")
	for _, text := range []string{"The gate code is 4417, by the way.", "The pump is loud.", "A copied message."} {
		s.Say(text)
	}
	require.Equal(t, "rec", servedBy(s.Say("What is it?")))

	found := findAt(s, "latest", "gate code is 4417")
	assert.Equal(t, `["made","history","made","turn"]`, found.Get("sent.#.fate").Raw)
	assert.Equal(t, `[["recalled",0,1,0],["folded",1,3,0],["excerpted",5,1,2]]`, found.Get("omitted.#.[fate,position,count,in]").Raw)
	assert.Equal(t, `[true,"recalled by the engine (it names the gate)"]`, found.Get("matches.0.[sent,why]").Raw)
	assert.Equal(t, `[false,["folded"]]`, finding(s, "pump is loud"))
	assert.NotContains(t, string(lastTurnCall(g).Body), "it names the gate")
}

func TestWhatAHostWasGivenIsLoggedAndSearched(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	for i, word := range []string{"oldest", "middle", "newest"} {
		s.Commit(fmt.Sprint(i), tn.User(padded(word, 100)), tn.Assistant("Noted")).OK()
	}
	assert.Equal(t, `["context",true]`, findAt(s, "1", "oldest").Get("[basis,seen]").Raw)
	assert.Equal(t, `[false,0]`, findAt(s, "1", "middle").Get("[seen,matched]").Raw)

	s.Post("/assemble", tn.Object{}).OK()
	s.Post("/assemble", tn.Object{}).OK()
	s.Post("/assemble", tn.Object{"tokenBudget": 280}).OK()
	assert.Equal(t, []string{"given", "given"}, column(s.List(s.Path("/prompts")), "status"))
	assert.Equal(t, `["host",false,"trimmed",2]`, findAt(s, "latest", "oldest").Get("[basis,seen,left.fate,left.at.call]").Raw)

	s.Commit("own", tn.User("The host's own question"), tn.Assistant("Answered")).OK()
	seen := func(text string) bool { return findAt(s, "4", text).Get("seen").Bool() }
	assert.Equal(t, []bool{false, true, true}, []bool{seen("oldest"), seen("newest"), seen("own question")})
	prompts := servedPrompts(s)
	assert.Equal(t, prompts, replayed(t, fetch(g, s.Path("/export")).Body))
	assert.True(t, slices.ContainsFunc(prompts, func(body string) bool { return strings.Contains(body, "oldest") }))
}

func TestRealDataFindKnowsWhatCodexAddsToItsHistory(t *testing.T) {
	t.Parallel()
	g, keys := playRecording(t, readRecording(t, "codex-0.177.3"), "--upstream-api", "responses")
	found := findAt(g.Session(keys[0]), "latest", "one READ")
	assert.Equal(t, `["dropped","added"]`, found.Get("matches.#.fate").Raw)
	assert.Contains(t, found.Get("matches.0.why").Str, "its own summary")
}

func TestFindTakesNoLabelOfCodexsForContent(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("s")
	item := tn.Object{"role": "user", "content": "hello", "internal_chat_message_metadata_passthrough": tn.Object{"turn_id": "turn-7"}}
	s.Do(http.MethodPost, "/s/s/v1/responses", tn.Object{"model": "test", "input": []tn.Object{item}}).OK()
	assert.Equal(t, `[false,[]]`, finding(s, "turn-7"))
}
