package backend

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const (
	stop      = `{"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`
	usageOnly = `{"id":"c","choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}`
)

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }
func delta(d string) string       { return `{"id":"c","choices":[{"index":0,"delta":` + d + `}]}` }
func says(s string) string        { return delta(`{"content":"` + s + `"}`) }
func tool(call string) string     { return delta(`{"tool_calls":[` + call + `]}`) }

func quote(s string) string { return string(engine.JSONString(s)) }

func setRaw(doc, path, raw string) string {
	out, _ := sjson.SetRaw(doc, path, raw)
	return out
}

// transcript is a reply together with what a chat client was sent, but for the end marker.
type transcript struct {
	wire.Reply
	Completion    []byte
	relayed, held []string
}

// streamTo plays body to a chat client, from a backend of that API.
func streamTo(t *testing.T, api API, body io.Reader, hideUsage bool) (tr transcript, err error) {
	t.Helper()
	c, err := New(Config{API: api, BaseURL: "http://127.0.0.1/v1"})
	require.NoError(t, err)
	c.transport = canned{body}
	client := &wire.Request{API: chat.API, WantsUsage: !hideUsage}
	tr.Reply, err = c.Complete(t.Context(), wire.Call{Client: client, Relay: func(e wire.Event, _ string) error {
		tr.relayed = append(tr.relayed, e.Data)
		return nil
	}})
	if err == nil {
		tr.Completion, tr.held = []byte(chat.API.Join(client, tr.Reply)), chunksOf(t, tr.Held)
	}
	return tr, err
}

// streamed returns a call that relays its events to a chat client.
func streamed(relay func() error) wire.Call {
	return wire.Call{Client: &wire.Request{API: chat.API}, Relay: func(wire.Event, string) error { return relay() }}
}

func (tr transcript) get(path string) gjson.Result { return gjson.GetBytes(tr.Completion, path) }
func (tr transcript) message() gjson.Result        { return tr.get("choices.0.message") }
func (tr transcript) all() []string                { return append(tr.relayed, tr.held...) }

func chunksOf(t *testing.T, events []wire.Event) (chunks []string) {
	require.Equal(t, wire.DoneMarker, events[len(events)-1].Data)
	for _, e := range events[:len(events)-1] {
		chunks = append(chunks, e.Data)
	}
	return chunks
}

// replayed returns a whole completion as the chunks that a retry would get.
func replayed(t *testing.T, completion []byte, withUsage bool) []string {
	return chunksOf(t, chat.API.Stream(&wire.Request{WantsUsage: withUsage}, engine.JSON(completion)))
}

type canned struct{ body io.Reader }

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(c.body)}, nil
}

func play(t *testing.T, body io.Reader, hideUsage bool) (tr transcript, err error) {
	t.Helper()
	return streamTo(t, APIOpenAI, body, hideUsage)
}

func mustPlay(t *testing.T, body string) transcript {
	t.Helper()
	tr, err := play(t, strings.NewReader(body), false)
	require.NoError(t, err)
	return tr
}

func TestWellFormedStreamIsRelayedAndFolded(t *testing.T) {
	chunks := []string{
		`{"id":"", "created":0, "choices":[], "filter":[1]}`,
		`{"id":"c","created":5,"model":"m","object":"chat.completion.chunk","choices":[{"index":0,"x":1,"delta":{"role":"assistant","content":null}}]}`,
		delta(`{"role":"assistant","reasoning_content":"th","channel":"a","reasoning_details":[{"n":1}],"audio":{"id":"u","data":"A"}}`),
		delta(`{"reasoning_content":"ink","channel":"a","reasoning_details":[{"n":2}],"audio":{"id":"u","data":"B"}}`),
		says(`\ud83d`), says(`\ude00`),
		tool(`{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":""},"extra":{"thought_signature":"s"}}`),
		tool(`{"index":0,"function":{"arguments":"{}"}}`),
		stop, usageOnly,
	}
	tr := mustPlay(t, sse(append(chunks, wire.DoneMarker)...))
	assert.Equal(t, chunks[:8], tr.relayed)
	assert.Equal(t, chunks[8:], tr.held)
	assert.JSONEq(t, `{"id":"c","created":5,"model":"m","object":"chat.completion","filter":[1],
		"usage":{"prompt_tokens":7,"completion_tokens":2},
		"choices":[{"index":0,"x":1,"finish_reason":"stop","message":{"role":"assistant","content":"😀",
			"reasoning_content":"think","channel":"a","reasoning_details":[{"n":1},{"n":2}],"audio":{"id":"u","data":"AB"},
			"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"},"extra":{"thought_signature":"s"}}]}}]}`,
		string(tr.Completion))
	assert.Equal(t, "tool_calls", tr.FinishReason)
	assert.Equal(t, []int{7, 2}, []int{tr.Usage.Input, tr.Usage.Output})
}

func TestStreamEndings(t *testing.T) {
	call := func(arguments string) string {
		return tool(`{"index":0,"id":"a","function":{"name":"f","arguments":` + quote(arguments) + `}}`)
	}
	for name, tc := range map[string]struct {
		body   string
		kind   wire.Kind
		reason string
	}{
		"neither":                   {body: sse(says("a")), kind: wire.KindCut},
		"half a finish":             {body: sse(says("a")) + "data: " + stop[:60], kind: wire.KindCut},
		"nothing but done":          {body: sse(wire.DoneMarker), kind: wire.KindCut},
		"garbage":                   {body: sse(says("a"), "{oops", stop, wire.DoneMarker), kind: wire.KindCut},
		"finish only":               {body: sse(says("a"), stop), reason: "stop"},
		"finish, then half a chunk": {body: sse(stop) + "data: " + usageOnly[:9], reason: "stop"},
		"done only":                 {body: sse(says("a"), wire.DoneMarker), reason: "stop"},
		"done only, whole call":     {body: sse(call(`{}`), wire.DoneMarker), reason: "tool_calls"},
		"done only, half a call":    {body: sse(call(`{"a`), wire.DoneMarker), kind: wire.KindCut},
		"done only, no arguments":   {body: sse(call(``), wire.DoneMarker), kind: wire.KindCut},
		"finish only, no arguments": {body: sse(call(``), stop), reason: "tool_calls"},
		"finish only, half a call":  {body: sse(call(`{"a`), stop), kind: wire.KindCut},
		"both, bad arguments":       {body: sse(call(`{"a`), stop, wire.DoneMarker), reason: "tool_calls"},
		"one choice of two":         {body: sse(`{"choices":[{"index":1,"delta":{}}]}`, stop), kind: wire.KindCut},
		"error chunk":               {body: sse(says("a"), `{"error":{"code":"context_length_exceeded"}}`), kind: wire.KindOverflow},
		"error event":               {body: "event: error\ndata: no room\n\n", kind: wire.KindRefused},
		"error field":               {body: "error: {\"message\":\"no\"}\n\n" + sse(wire.DoneMarker), kind: wire.KindRefused},
		"unframed error":            {body: sse(says("a")) + `{"error":"no"}`, kind: wire.KindRefused},
		"error finish":              {body: sse(`{"choices":[{"finish_reason":"error"}]}`, wire.DoneMarker), kind: wire.KindRefused},
		"quoted error":              {body: sse(says(`{\"error\":\"prompt is too long\"}`), `{"error":null}`, stop), reason: "stop"},
	} {
		t.Run(name, func(t *testing.T) {
			tr, err := play(t, strings.NewReader(tc.body), false)
			if tc.kind != "" {
				var e *wire.Failure
				require.ErrorAs(t, err, &e)
				assert.Equal(t, tc.kind, e.Kind)
				assert.Equal(t, http.StatusBadGateway, e.Status)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.reason, tr.FinishReason)
			require.Len(t, tr.held, 1)
			assert.Equal(t, tr.get("choices.0.finish_reason").Str, gjson.GetBytes([]byte(tr.held[0]), "choices.0.finish_reason").Str)
			assert.Equal(t, "c", gjson.GetBytes([]byte(tr.held[0]), "id").Str)
		})
	}
}

func TestFraming(t *testing.T) {
	long := strings.Repeat("語", 700_000)
	body := "\uFEFF: waiting\r\n\r\nevent: ping\r\ndata: 1\r\n\r\nid: 1\r\ndata:" + says(long) + "\r\n" +
		"data: {\"choices\":\r\ndata: [{\"delta\":{\"content\":\"!\"}}]}\r\n\r\ndata: " + stop + "\r\n\r\ndata: [DONE]"
	tr, err := play(t, iotest.OneByteReader(strings.NewReader(body)), false)
	require.NoError(t, err)
	assert.Equal(t, long+"!", tr.message().Get("content").Str)
	assert.Equal(t, []string{says(long), `{"choices":[{"delta":{"content":"!"}}]}`}, tr.relayed)
}

func TestHiddenUsage(t *testing.T) {
	first := `{"id":"c","choices":[{"index":0,"delta":{"content":"a"}}],"usage":null}`
	for _, body := range []string{
		sse(first, stop, usageOnly, wire.DoneMarker),
		sse(first, setRaw(stop, "usage", `{"prompt_tokens":7}`), wire.DoneMarker),
		setRaw(okBody, "usage", `{"prompt_tokens":7}`),
	} {
		tr, err := play(t, strings.NewReader(body), true)
		require.NoError(t, err)
		assert.Len(t, tr.all(), 2)
		assert.NotContains(t, strings.Join(tr.all(), ""), "usage")
		assert.Equal(t, 7, tr.Usage.Input)
	}
}

func TestUnusualMessages(t *testing.T) {
	for body, want := range map[string]string{
		sse(stop): `""`,
		sse(says("\xe8\xaa"), says("\x9e\xff"), stop):                     `"語\ufffd"`,
		sse(delta(`{"content":[{"type":"thinking"}]}`), says("hi"), stop): `[{"type":"thinking"},{"type":"text","text":"hi"}]`,
		sse(okBody):            `"hi"`,
		sse(says("a"), okBody): `"a"`,
	} {
		assert.JSONEq(t, want, mustPlay(t, body).message().Get("content").Raw)
	}
}

func TestPaddingIsNoToolCall(t *testing.T) {
	padding := tool(`{"index":1,"id":"","type":"function","function":{"name":"","arguments":""}}`)
	tr := mustPlay(t, sse(says("a"), padding, stop, wire.DoneMarker))
	assert.JSONEq(t, `{"role":"assistant","content":"a"}`, tr.message().Raw)
	assert.Equal(t, tool(""), tr.relayed[1])

	tr = mustPlay(t, sse(tool(`{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}}`), padding, stop, wire.DoneMarker))
	assert.Equal(t, `["a"]`, tr.message().Get("tool_calls.#.id").Raw)
}

func TestAnErrorBesideEmptyChoices(t *testing.T) {
	for _, body := range []string{
		`{"choices":null,"base_resp":{"status_code":1002,"status_msg":"Rate limit exceeded"}}`,
		`{"choices":[],"object":"error","message":"Rate limit exceeded"}`,
	} {
		for _, framed := range []string{body, sse(body)} {
			_, err := play(t, strings.NewReader(framed), false)
			var e *wire.Failure
			require.ErrorAs(t, err, &e)
			assert.Equal(t, []any{wire.CauseRateLimit, "Rate limit exceeded"}, []any{e.Cause, e.Message})
		}
	}
	mustPlay(t, sse(says("a"), stop, `{"choices":[],"base_resp":{"status_code":0,"status_msg":"success"}}`))
}

func TestStreamToACallerThatWantsNone(t *testing.T) {
	reply, err := serve(t, Config{}, answer(200, sse(says("a"), says("b"), stop))).Complete(t.Context(), wire.Call{})
	require.NoError(t, err)
	assert.Equal(t, "ab", reply.Message.Text())
	assert.Nil(t, reply.Held)
}

func FuzzReply(f *testing.F) {
	f.Add(okBody)
	f.Add(sse(says("a"), stop, usageOnly, wire.DoneMarker))
	f.Add(sse(tool(`{"function":{"name":"f","arguments":{"a":1}}}`), tool(`{"index":3,"id":"b"}`), wire.DoneMarker))
	f.Add("event: error\r\ndata: {\"error\":\r\ndata: 1}\r\n\r\n")
	f.Fuzz(func(t *testing.T, body string) {
		tr, err := play(t, strings.NewReader(body), len(body)%2 == 0)
		if err != nil {
			var e *wire.Failure
			require.ErrorAs(t, err, &e)
			return
		}
		require.True(t, json.Valid(tr.Completion) && utf8.Valid(tr.Completion), "%s", tr.Completion)
		require.True(t, tr.message().IsObject(), "%s", tr.Completion)
		require.NotEmpty(t, tr.held)
		for _, chunk := range append(tr.all(), replayed(t, tr.Completion, true)...) {
			require.True(t, json.Valid([]byte(chunk)) && !strings.ContainsAny(chunk, "\r\n"), chunk)
		}
	})
}

func BenchmarkStream(b *testing.B) {
	body := strings.Repeat(sse(says("word ")), 10_000) + sse(stop, wire.DoneMarker)
	c, err := New(Config{})
	require.NoError(b, err)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		c.transport = canned{strings.NewReader(body)}
		_, err := c.Complete(b.Context(), streamed(func() error { return nil }))
		require.NoError(b, err)
	}
}
