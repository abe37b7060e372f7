package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	stopEvent = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	doneEvent = "data: [DONE]\n\n"
)

func deltaEvent(delta string) string {
	return `data: {"choices":[{"index":0,"delta":` + delta + "}]}\n\n"
}
func textEvent(text string) string { return deltaEvent(`{"content":"` + text + `"}`) }

// callEvent leaves out an index below 0, and an empty id with its name.
func callEvent(index int, id, arguments string) string {
	call := `"function":{"arguments":` + arguments + `}`
	if id != "" {
		call = fmt.Sprintf(`"id":%q,"function":{"name":"read","arguments":%s}`, id, arguments)
	}
	if index >= 0 {
		call = fmt.Sprintf(`"index":%d,%s`, index, call)
	}
	return deltaEvent(`{"tool_calls":[{` + call + `}]}`)
}

func rawStream(body string) testmodel.Response {
	return testmodel.Response{Status: http.StatusOK, Body: body, Header: http.Header{"Content-Type": {"text/event-stream"}}}
}

// foldCalls does what a client does: it joins each index's pieces.
func foldCalls(stream string) (calls []string) {
	for line := range strings.Lines(stream) {
		for _, call := range gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0.delta.tool_calls").Array() {
			index := int(call.Get("index").Int())
			if index == len(calls) {
				calls = append(calls, "")
			}
			calls[index] += call.Get("id").Str + call.Get("function.arguments").Str
		}
	}
	return calls
}

func TestH_StreamsThatSucceed(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--context-window=10000000"}})
	// Reads end at powers of two, which fall inside these characters of three bytes.
	long := strings.Repeat("汉字语 ", 2<<20/10)
	twoCalls, end := []string{`a{"n":1}`, `b{"n":2}`}, stopEvent+doneEvent
	for name, tc := range map[string]struct {
		stream, text string
		calls        []string
	}{
		"only a finish reason": {stream: textEvent("hi") + stopEvent, text: "hi"},
		"only done":            {stream: textEvent("hi") + doneEvent, text: "hi"},
		"only done, a call":    {stream: callEvent(0, "a", `"{}"`) + doneEvent, calls: []string{"a{}"}},
		"a 2 MB line":          {stream: textEvent(long) + end, text: long},
		"comments and CRLF":    {stream: strings.ReplaceAll(": hello\n\n"+textEvent("h")+": again\n"+textEvent("i")+end, "\n", "\r\n"), text: "hi"},
		"no choices at first":  {stream: `data: {"choices":[]}` + "\n\n" + textEvent("hi") + end, text: "hi"},
		"a quoted error":       {stream: textEvent(`{\"error\":\"prompt is too long\"}`) + end, text: `{"error":"prompt is too long"}`},
		"no index":             {stream: callEvent(-1, "a", `"{\"n\":"`) + callEvent(-1, "", `"1}"`) + callEvent(-1, "b", `"{\"n\":2}"`) + end, calls: twoCalls},
		"all at index 0":       {stream: callEvent(0, "a", `"{\"n\":1}"`) + callEvent(0, "b", `"{\"n\":"`) + callEvent(0, "", `"2}"`) + end, calls: twoCalls},
		"object arguments":     {stream: callEvent(0, "a", `{"n":1}`) + callEvent(1, "b", `{"n":2}`) + end, calls: twoCalls},
		"interleaved": {
			stream: callEvent(0, "a", `"{\"n\":"`) + callEvent(1, "b", `"{\"n\":"`) + callEvent(0, "", `"1}"`) + callEvent(1, "", `"2}"`) + end, calls: twoCalls,
		},
	} {
		t.Run(name, func(t *testing.T) {
			scriptTurns(g, rawStream(tc.stream))
			s := g.Session(name).With("stream", true)
			reply := s.Say("go")
			assert.True(t, strings.HasSuffix(reply.Body, doneEvent))
			assert.True(t, tc.text == reply.Text(), "the client got %.80q", reply.Text())
			assert.Equal(t, tc.calls, foldCalls(reply.Body))
			if tc.calls == nil {
				assert.True(t, tc.text == s.Texts()[1], "the text is stored whole")
				return
			}
			// The finish reason was "stop" or missing, and yet the turn is open for the results.
			assert.Empty(t, s.Messages())
			var results []any
			for _, call := range tc.calls {
				results = append(results, tn.Result(call[:1], "done"))
			}
			s.Chat(results...).OK()
			var sent []string
			for _, call := range lastTurnCall(g).Messages[1].ToolCalls {
				sent = append(sent, call.ID+call.Arguments)
			}
			assert.Equal(t, tc.calls, sent)
		})
	}
}

func TestH_StreamsThatFail(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for name, tc := range map[string]struct{ stream, mention string }{
		"no end":                   {textEvent("hi"), "ended before"},
		"only done, half a call":   {callEvent(0, "a", `"{\"n"`) + doneEvent, "middle of a tool call"},
		"only finish, half a call": {callEvent(0, "a", `"{\"n"`) + stopEvent, "middle of a tool call"},
		"an error event":           {textEvent("hi") + "event: error\ndata: it broke\n\n" + doneEvent, "it broke"},
		"a late rate limit":        {textEvent("hi") + "data: " + string(rateLimited.Body) + "\n\n", "Rate limit"},
	} {
		t.Run(name, func(t *testing.T) {
			before := len(turnCalls(g))
			scriptTurns(g, rawStream(tc.stream))
			s := g.Session(name).With("stream", true)
			reply := s.Chat(tn.User("go"))
			assert.Contains(t, reply.Body, tc.mention)
			assert.NotContains(t, reply.Body, `"finish_reason":"`)
			assert.Len(t, turnCalls(g), before+1, "what has been relayed is not asked for again")
			assert.Empty(t, s.Messages())
			assert.Empty(t, s.Events("model.replied"))
		})
	}
}

func TestH_AnErrorEventBeforeAnyChunkIsActedOn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s").With("stream", true)
	s.Commit("history", exchanges("h", 10, 200)...).OK()
	scriptTurns(g, rawStream("data: "+string(rateLimited.Body)+"\n\n"), rawStream("data: "+string(tooLong.Body)+"\n\n"))
	assert.Contains(t, s.Say("go").Text(), "Reply to")
	assert.Equal(t, 1, compactionCount(s))
}

func TestH_UsageIsUsedAndHidden(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s").With("stream", true)
	assert.NotContains(t, s.Say("go").Body, "usage")
	assert.EqualValues(t, lastTurnCall(g).Tokens, s.List(s.Path("/prompts"))[0].Get("usage.input").Int())
	assert.Contains(t, s.With("stream_options", tn.Object{"include_usage": true}).Say("go").Body, "prompt_tokens")
}

func TestH_ASilentlyCutPromptIsReported(t *testing.T) {
	t.Parallel()
	const turns, turnTokens = 6, 1000
	g := tn.Start(t, tn.Options{})
	for _, tc := range []struct {
		model   string
		report  func(tokens int) int
		flagged string
	}{
		{"honest", func(n int) int { return n }, "------"},
		{"better tokenizer", func(n int) int { return n * 6 / 10 }, "------"},
		{"only uncached", func(int) int { return turnTokens }, "------"},
		{"no usage", func(int) int { return 0 }, "------"},
		{"cuts at 2048", func(n int) int { return min(n, 2048) }, "--+---"},
	} {
		g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
			return testmodel.Response{Text: "ok", Usage: &testmodel.Usage{PromptTokens: tc.report(c.Tokens)}}
		})
		s := g.Session(tc.model).With("model", tc.model)
		for i := range turns {
			header := s.Say(padded("", turnTokens)).Header.Get("X-Context-Truncated")
			require.Equal(t, tc.flagged[i] == '+', header == "2048", "%s, turn %d: %q", tc.model, i, header)
			prompts := s.List(s.Path("/prompts"))
			assert.Equal(t, header != "", prompts[len(prompts)-1].Get("truncated").Bool())
			assert.Contains(t, []string{"", "2048"}, header)
		}
	}
	assert.Equal(t, 1, strings.Count(g.Log(), "num_ctx"))
	assert.Contains(t, fetch(g, "/metrics").Body, "pipeline_truncated_prompts_total 1")
}
