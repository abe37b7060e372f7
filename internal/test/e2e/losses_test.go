package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestAUsersMessageIsSentWholeOrRefusedInEveryAPI(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	for _, route := range clientRoutes {
		s := g.Session(route)
		post := func(text string) tn.Response {
			return g.Do(http.MethodPost, "/v1/"+route, requestTo(route, false, text), "X-Session-Key", route)
		}
		s.Commit("k", exchanges("e", 4, 200)...).OK()
		fits := padded("Fits only with the reply's reserve", 3600)
		assert.Empty(t, post(fits).OK().Header.Get("X-Context-Excerpted"))
		assert.Equal(t, fits, lastTurnCall(g).LastText())

		calls, refused := len(g.Model.Calls()), post(padded("Too long", 4200))
		assert.Equal(t, []any{http.StatusBadRequest, "context_length_exceeded"}, []any{refused.Status, refused.Get("error.code").Str})
		assert.Len(t, g.Model.Calls(), calls)
		assert.Len(t, s.Messages(), 10)
	}
	assertNoneRejected(t, g)
}

func TestAnOverflowWithoutFiguresNeverCutsTheUsersMessage(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	s, question := g.Session("a"), padded("Question", 2500)
	s.Commit("k", exchanges("e", 4, 200)...).OK()
	scriptTurns(g, overflowWithoutFigures, overflowWithoutFigures, overflowWithoutFigures, overflowWithoutFigures)
	s.Chat(tn.User(question)).Refused(http.StatusBadRequest, "The model said")
	for _, call := range turnCalls(g) {
		assert.Equal(t, question, call.LastText())
	}
}

func TestWhatAModelLacksOfItsTurnIsInTheHeadersAndTheLog(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	s, question := g.Session("a"), padded("Question", 2000)
	scriptTurns(g, callingTools("a", "b"))
	s.Say(question)
	results := []any{tn.Result("a", padded("A", 3000)), tn.Result("b", "short")}
	for range 2 { // the second is a replay
		assert.Equal(t, "1", s.Keyed("k").Chat(results...).OK().Header.Get("X-Context-Excerpted"))
	}
	sent := sentTexts(lastTurnCall(g))
	assert.Equal(t, []string{question, "short"}, []string{sent[0], sent[3]})
	assert.Contains(t, sent[2], "truncated")
	assert.Equal(t, []string{"", "1"}, column(s.List(s.Path("/prompts")), "excerpted"))
	assertNoneRejected(t, g)
}

func TestNoneOfAUsersAttachmentsIsDroppedToMakeRoomForAnother(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-prompt-bytes=500000"}})
	g.Session("a").Chat(picture(1, 300_000), picture(2, 300_000)).Refused(http.StatusRequestEntityTooLarge, "max-prompt-bytes")
	assert.Empty(t, g.Model.Calls())
}

func TestAnAttachmentThatWasRefusedBecomesAMarkerOnceItsUserGoesOn(t *testing.T) {
	t.Parallel()
	file := tn.Object{"role": "user", "content": []tn.Object{
		{"type": "file", "file": tn.Object{"filename": "a.pdf", "file_data": "data:application/pdf;base64," + strings.Repeat("QUJD", 150_000)}},
	}}
	refusing := func(status int, message string) testmodel.Config {
		return testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
			if bytes.Contains(c.Body, []byte("base64")) {
				return testmodel.Response{Status: status, Body: `{"error":{"message":"` + message + `"}}`}
			}
			return testmodel.Default(c)
		}}
	}
	for name, tc := range map[string]struct {
		options tn.Options
		first   tn.Object
	}{
		"an image, by its size":      {tn.Options{Model: testmodel.Config{MaxBytes: 500_000}}, picture(1, 600_000)},
		"a file, by its size":        {tn.Options{Model: testmodel.Config{MaxBytes: 500_000}}, file},
		"an image, by the gateway":   {tn.Options{Flags: []string{"--max-prompt-bytes=500000"}}, picture(1, 600_000)},
		"an image, by its kind":      {tn.Options{Model: refusing(400, "This model does not support image input.")}, picture(1, 100)},
		"a file, by its kind":        {tn.Options{Model: refusing(400, "Unknown part type: file")}, file},
		"a file, by llama.cpp's 500": {tn.Options{Model: refusing(500, "unsupported content[].type")}, file},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tc.options)
			post := func(messages ...any) tn.Response {
				return g.Do(http.MethodPost, "/auto/v1/chat/completions", chatBody(messages...))
			}
			require.GreaterOrEqual(t, post(tc.first).Status, http.StatusBadRequest)
			reply := post(tc.first, tn.User("Never mind.")).OK()
			assert.Equal(t, "1", reply.Header.Get("X-Context-Images-Dropped"))
			assert.Contains(t, sentText(lastTurnCall(g)), "was left out here")

			calls := len(g.Model.Calls())
			post(tc.first, tn.User("Never mind."), tn.Assistant(reply.Text()), tn.User("And now?")).OK()
			assert.Len(t, g.Model.Calls(), calls+1, "it is remembered")
		})
	}
}

func TestAToolsImageThatTheModelRefusesDoesNotEndItsLoop(t *testing.T) {
	t.Parallel()
	const call = `{"content":[{"type":"tool_use","id":"a","name":"look","input":{}}],"stop_reason":"tool_use"}`
	g, provider := startCanned(t, "anthropic", []string{
		call, `{"type":"error","error":{"type":"invalid_request_error","message":"Could not process image"}}`, `{"content":[{"type":"text","text":"Fine."}]}`,
	})
	g.Do(http.MethodPost, "/s/a/v1/messages", requestTo("messages", false, "Look.")).OK()
	reply := g.Do(http.MethodPost, "/s/a/v1/messages", `{"model":"m","max_tokens":9,"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"a",`+
		`"content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]}]}]}`).OK()
	assert.Equal(t, "1", reply.Header.Get("X-Context-Images-Dropped"))
	requests := provider.take()
	assert.Contains(t, requests[len(requests)-1].body, "An image was left out")
}

func pdf(data string) tn.Object {
	return tn.Object{"type": "file", "file": tn.Object{"filename": "a.pdf", "file_data": "data:application/pdf;base64," + data}}
}

func userWith(parts ...any) tn.Object { return tn.Object{"role": "user", "content": parts} }

func refusingBytes(refused, message string) tn.Options {
	return tn.Options{Model: testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		if bytes.Contains(c.Body, []byte(refused)) {
			return testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"` + message + `"}}`}
		}
		return testmodel.Default(c)
	}}}
}

func TestNoQuestionThatCouldNotBeSentHoldsUpTheNext(t *testing.T) {
	t.Parallel()
	text := func(text string) tn.Object { return tn.Object{"type": "text", "text": text} }
	long, next := padded("Too long", 6000), "Never mind."
	noFiles, small := refusingBytes("base64", "Unknown part type: file"), tn.Options{Flags: []string{"--context-window=4000"}}
	for name, tc := range map[string]struct {
		options tn.Options
		refused [][]any
		then    []any
		header  string
	}{
		"two in a row": {
			noFiles,
			[][]any{{userWith(pdf("QUFB"))}, {userWith(pdf("QUFB")), userWith(pdf("QkJC"))}},
			[]any{userWith(pdf("QUFB")), userWith(pdf("QkJC")), tn.User(next)}, "X-Context-Images-Dropped",
		},
		"joined to the next":      {noFiles, [][]any{{userWith(text("See."), pdf("QUFB"))}}, []any{userWith(text("See.\n"), pdf("QUFB"), text(next))}, "X-Context-Images-Dropped"},
		"too long, twice":         {small, [][]any{{tn.User(long)}, {tn.User(long)}}, []any{tn.User(long), tn.User(next)}, "X-Context-Excerpted"},
		"too long, and joined":    {small, [][]any{{tn.User(long)}}, []any{userWith(text(long), text(next))}, "X-Context-Excerpted"},
		"too long with its query": {small, [][]any{{tn.User(long), tn.User("Why?")}}, []any{tn.User(long), tn.User("Why?"), tn.User(next)}, "X-Context-Excerpted"},
		"too long for the model":  {tn.Options{Model: testmodel.Config{Window: 4000}}, [][]any{{tn.User(long)}}, []any{tn.User(long), tn.User(next)}, "X-Context-Excerpted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := tn.Start(t, tc.options)
			post := func(messages ...any) tn.Response {
				return g.Do(http.MethodPost, "/auto/v1/chat/completions", chatBody(messages...))
			}
			for _, messages := range tc.refused {
				require.Equal(t, http.StatusBadRequest, post(messages...).Status)
			}
			reply := post(tc.then...).OK()
			assert.NotEmpty(t, reply.Header.Get(tc.header))
			assert.Contains(t, sentText(lastTurnCall(g)), next)
			post(append(tc.then, tn.Assistant(reply.Text()), tn.User("And now?"))...).OK()
			s := g.Session(sessionKeys(g)[0])
			assert.NotEmpty(t, replayed(t, s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body))
		})
	}
}

func TestARefusedFileTakesNoOtherWithIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, refusingBytes("QkFE", "The PDF specified was not valid."))
	s, history := g.Session("a"), []any{tn.System("Be brief."), userWith(pdf("R09P"))}
	history = append(history, tn.Assistant(s.Chat(history...).OK().Text()), userWith(pdf("QkFE")))
	s.Chat(history...).Refused(http.StatusBadRequest, "not valid")
	for _, text := range []string{"Never mind.", "And now?"} {
		history = append(history, tn.User(text))
		reply := s.Chat(history...).OK()
		assert.Equal(t, "1", reply.Header.Get("X-Context-Images-Dropped"))
		assert.Contains(t, string(lastTurnCall(g).Body), "R09P")
		history = append(history, tn.Assistant(reply.Text()))
	}
}

func TestASideCallGoesOnWithoutAnEarlierFileThatItsModelRefuses(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		if c.Model == "small" && bytes.Contains(c.Body, []byte("base64")) {
			return testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"Unknown part type: file"}}`}
		}
		return testmodel.Default(c)
	}}})
	tools := []any{tn.Object{"type": "function", "function": tn.Object{"name": "read"}}}
	s, history := g.Session("a"), []any{tn.System("Be brief."), userWith(pdf("R09P"))}
	for _, text := range []string{"More.", "Summarise."} {
		history = append(history, tn.Assistant(s.With("tools", tools).Chat(history...).OK().Text()), tn.User(text))
	}
	history[0] = tn.System("You write summaries.")
	side := s.With("model", "small").Chat(history...).OK()
	assert.Equal(t, []string{"true", "1"}, []string{side.Header.Get("X-Side-Call"), side.Header.Get("X-Context-Images-Dropped")})
}

func TestALongMessageTakesTheReplysReserveBeforeAShortHistory(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 8000)
	s := g.Session("a").With("max_tokens", 4000)
	s.Say(padded("The rule", 300))
	reply := s.Say(padded("Long", 4200))
	assert.Empty(t, reply.Header.Get("X-Context-Trimmed")+reply.Header.Get("X-Context-Compacted"))
	assert.Contains(t, sentText(lastTurnCall(g)), padded("The rule", 300))
	assertNoneRejected(t, g)
}
