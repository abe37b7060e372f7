package chat_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

func canonical(t *testing.T, text string) engine.JSON {
	t.Helper()
	j, err := engine.ParseJSON([]byte(text))
	require.NoError(t, err)
	return j
}

func request(messages ...string) string {
	return `{"model":"m","messages":[` + strings.Join(messages, ",") + `]}`
}

// logged returns m as it comes back from the log.
func logged(t *testing.T, m engine.Message) (back engine.Message) {
	text, err := json.Marshal(m)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &back))
	return back
}

func roundTrip(t *testing.T, message engine.JSON) {
	t.Helper()
	m, err := chat.ParseMessage(message)
	require.Nil(t, err)
	assert.JSONEq(t, string(message), string(chat.FormatMessage(logged(t, m))))
}

func promptOf(r *wire.Request) wire.Prompt {
	p := wire.Prompt{Fields: r.Fields, System: r.System, Tools: r.Tools}
	for _, m := range r.Messages {
		p.Messages = append(p.Messages, &engine.Entry{Message: m})
	}
	return p
}

const hello = `{"role":"user","content":"hi"}`

var refusals = map[string]string{
	`[]`:              "body",
	`{"messages":[]}`: "model",
	`{"model":"` + strings.Repeat("m", 513) + `"}`:                 "model",
	`{"model":"m","n":2}`:                                          "n",
	`{"model":"m","max_tokens":"5"}`:                               "max_tokens",
	`{"model":"m","stream":"yes"}`:                                 "stream",
	`{"model":"m","tools":{}}`:                                     "tools",
	request():                                                      "messages",
	request(hello, hello, hello, hello):                            "messages",
	request(`{"role":"system","content":"s"}`):                     "messages",
	request(hello, `7`):                                            "messages[1]",
	request(`{"role":"system","content":"s"}`, `{"role":"robot"}`): "messages[1].role",
	request(`{"role":"system"}`, hello):                            "messages[0].content",
	request(`{"role":"user","content":null}`):                      "messages[0].content",
	request(`{"role":"user","content":[{"type":"x"},{}]}`):         "messages[0].content[1].type",
	request(`{"role":"user","content":[{"type":"text"}]}`):         "messages[0].content[0].text",
	request(`{"role":"user","content":[{"type":"image_url"}]}`):    "messages[0].content[0].image_url.url",
	request(`{"role":"tool","content":""}`):                        "messages[0].tool_call_id",
	request(`{"role":"assistant","tool_calls":{}}`):                "messages[0].tool_calls",
	request(`{"role":"assistant","tool_calls":[{}]}`):              "messages[0].tool_calls[0].id",
	request(`{"role":"assistant","tool_calls":[{"id":"c"}]}`):      "messages[0].tool_calls[0].function.name",
}

func TestRefusalsNameTheField(t *testing.T) {
	for body, param := range refusals {
		_, err := chat.API.Parse(canonical(t, body), 3)
		require.NotNil(t, err, body)
		assert.Equal(t, param, err.Param, body)
	}
}

func TestParseRequest(t *testing.T) {
	const system = `{"role":"developer","content":[{"type":"text","text":"s"}]}`
	r, err := chat.API.Parse(canonical(t, `{"model":"m","stream":true,"max_tokens":50,"top_k":1,
		"tools":[{"function":{"name":"f"}}],"messages":[`+system+`,`+hello+`,`+system+`,`+hello+`]}`), 4)
	require.Nil(t, err)
	require.Len(t, r.Instructions, 1)
	assert.Equal(t, 2, r.Instructions[0].Index)
	assert.Contains(t, string(chat.Renderer.Body(wire.Prompt{Messages: []*engine.Entry{{Message: r.Instructions[0].Message}}})), system)
	r.Instructions = nil
	user := engine.NewMessage(engine.RoleUser, "hi")
	assert.Equal(t, &wire.Request{
		API: chat.API, Model: "m", Stream: true, MaxOutput: 50, System: "[" + system + "]", Tools: `[{"function":{"name":"f"}}]`,
		Fields:   `{"model":"m","stream":true,"max_tokens":50,"top_k":1,"stream_options":{"include_usage":true}}`,
		Messages: []engine.Message{user, user}, Indexes: []int{1, 3},
	}, r)
	assert.Equal(t, []string{"s"}, r.API.SystemTexts(r.System))
	assert.Equal(t, []string{"f"}, r.API.ToolNames(r.Tools))
}

// awkward has the forms that a message can take. The golden prompt is rendered
// from it, so new cases belong elsewhere.
var awkward = []string{
	`{"role":"user","name":"Ann Lee","content":"<é> \"q\"\n\u0001\u2028","x":{"y":1.50}}`,
	`{"role":"assistant","content":null,"refusal":"No.","tool_calls":[],"tool_call_id":null,"audio":null}`,
	`{"role":"user","content":[{"type":"text","text":"See","cache_control":{"type":"ephemeral"}},{"type":"image_url","image_url":{"url":"data:image/png;base64,AA==","detail":"low"}},{"type":"image_url","image_url":{"url":"cat.png"}},{"type":"thinking","id":1}]}`,
	`{"role":"assistant","content":"","reasoning_content":"hm","tool_calls":[{"id":"f.read:0","type":"function","function":{"name":"f","arguments":"{ \"a\": 1 }"},"extra_content":{"signature":"s"}},{"id":"call_0","type":"function","function":{"name":"f","arguments":"{\"a\":"}}]}`,
	`{"role":"tool","tool_call_id":"call_0","name":"f","content":null}`,
	`{"role":"tool","tool_call_id":"f.read:0","content":[{"type":"text","text":"ok"}]}`,
	`{"role":"assistant","content":null,"tool_calls":[{"id":"call_0","type":"custom","custom":{"name":"sh","input":"ls"}},{"id":"c","type":"function","function":{"name":"f","arguments":""}}]}`,
	`{"role":"tool","tool_call_id":"call_0","content":""}`,
	`{"role":"tool","tool_call_id":"c","content":"done"}`,
	`{"role":"user","content":[]}`,
}

func TestMessagesRoundTrip(t *testing.T) {
	for _, message := range awkward {
		roundTrip(t, canonical(t, message))
	}
}

func TestRealDataToolRunsRoundTrip(t *testing.T) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to a folder that holds tau-bench/airline.jsonl")
	}
	runs, err := os.ReadFile(filepath.Join(dir, "tau-bench", "airline.jsonl"))
	require.NoError(t, err)
	checked := 0
	for line := range bytes.Lines(runs) {
		for message := range canonical(t, string(line)).Get("messages").Elements() {
			if !chat.IsSystem(message) {
				roundTrip(t, message)
				checked++
			}
		}
	}
	assert.Greater(t, checked, 1000)
}

// Logs hold hashes of what this renderer produces. If the test fails, mend the
// code, or give the new output a new renderer name.
func TestRenderedBytesNeverChange(t *testing.T) {
	var full wire.Prompt
	for _, text := range awkward {
		m, fieldErr := chat.ParseMessage(canonical(t, text))
		require.Nil(t, fieldErr)
		full.Messages = append(full.Messages, &engine.Entry{Message: m})
	}
	full.Fields, full.MaxOutput = `{"model":"m","max_tokens":900,"max_completion_tokens":null}`, 50
	full.System, full.Addition = `[{"role":"system","content":"Be brief."},{"role":"developer","content":"Be kind."}]`, "Notes"
	full.Tools = `[{"type":"function","function":{"name":"f"}}]`
	image := engine.Block{Type: engine.BlockImage, MIMEType: "image/png", Data: "AA=="}
	made := []*engine.Entry{
		{Message: engine.NewMessage(engine.RoleCompactionSummary, "So far.</summary>")},
		{Message: engine.Message{Role: engine.RoleAssistant, Content: []engine.Block{
			{Type: engine.BlockThinking, Thinking: "hm", ThinkingSignature: "opaque"}, engine.Text("a"), engine.Text("b"), {Type: engine.BlockToolCall, Name: "f"},
		}}},
		{Message: engine.Message{Role: engine.RoleToolResult, Content: []engine.Block{image}, Extra: `{"details":1}`}},
		{Message: engine.Message{Role: engine.RoleUser, Content: []engine.Block{image}}},
	}
	var got []byte
	for _, p := range []wire.Prompt{
		full,
		{Fields: `{"model":"m"}`, Addition: "Notes", Messages: made},
		{System: `[{"role":"system","content":[{"type":"text","text":"Be brief."}]}]`, Addition: "Notes"},
	} {
		got = append(append(got, chat.Renderer.Body(p)...), '\n')
	}
	want, err := os.ReadFile(filepath.Join("testdata", strings.ReplaceAll(chat.Renderer.Name, "/", "-")+".jsonl"))
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
}

func TestCallIDsGoOutValidUniqueAndStable(t *testing.T) {
	var history []engine.Entry
	var formatted []engine.JSON
	given := map[engine.JSON]bool{}
	// The last round uses the id that an earlier call was given.
	for _, round := range [][]string{{"f.read:0", "f:read.0"}, {strings.Repeat("x", 60)}, {"call_0"}, {"call_0", "call_0"}, nil} {
		if round == nil {
			taken, _ := formatted[1].Get("tool_call_id").Text()
			round = []string{taken}
		}
		start := len(history)
		history = append(history, engine.Entry{Message: engine.Message{Role: engine.RoleAssistant}})
		for _, id := range round {
			history[start].Content = append(history[start].Content, engine.Block{Type: engine.BlockToolCall, ID: id, Name: "f"})
			history = append(history, engine.Entry{Message: engine.Message{Role: engine.RoleToolResult, ToolCallID: id}})
		}
		longer := chat.FormatHistory(history)
		assert.True(t, slices.Equal(formatted, longer[:start]), "a longer history keeps the ids of a shorter one")
		assert.Equal(t, round[0], history[start].Content[0].ID, "the history itself must not change")
		formatted = longer
		for i, call := range slices.Collect(formatted[start].Get("tool_calls").Elements()) {
			id := call.Get("id")
			assert.Regexp(t, `^"[\w-]{1,40}"$`, id)
			assert.Equal(t, id, formatted[start+1+i].Get("tool_call_id"))
			given[id] = true
		}
	}
	assert.Len(t, given, 7)
	assert.Contains(t, given, engine.JSON(`"call_0"`), "a valid id is kept")
}

func TestWhatProvidersRefuseIsKeptButNotSent(t *testing.T) {
	const media = `[{"type":"text","text":"look"},{"type":"image_url","image_url":{"url":"cat.png"}},{"type":"file","file":{"file_id":"f"}}]`
	messages := []string{
		`{"role":"user","content":` + media + `}`,
		`{"role":"assistant","content":` + media + `,"tool_calls":[{"id":"a","type":"function","function":{"name":"","arguments":"{}"}}]}`,
		`{"role":"tool","tool_call_id":"a","content":` + media + `}`,
	}
	for _, message := range messages {
		roundTrip(t, canonical(t, message))
	}
	r, err := chat.API.Parse(canonical(t, request(messages...)), len(messages))
	require.Nil(t, err)
	body := chat.Renderer.Body(promptOf(r))
	require.NoError(t, testmodel.Check(body))
	for text, count := range map[string]int{"look": 3, "cat.png": 1, "file_id": 1, "An image cannot": 2, "An attachment cannot": 2} {
		assert.Equal(t, count, strings.Count(string(body), text), text)
	}
}

func TestResponsesSplitAndJoin(t *testing.T) {
	req := &wire.Request{API: chat.API, Model: "m"}
	completion := chat.API.Join(req, wire.TextReply(req, "1", "Say \"hi\"", time.Unix(5, 0)))
	assert.JSONEq(t, `{"id":"chatcmpl-1","object":"chat.completion","created":5,"model":"m","usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0},
		"choices":[{"index":0,"message":{"role":"assistant","content":"Say \"hi\""},"finish_reason":"stop"}]}`, string(completion))
	reply, err := chat.ReadWhole(string(completion), wire.NewOutlet(wire.Call{}, chat.API))
	require.NoError(t, err)
	assert.Equal(t, `Say "hi"`, reply.Message.Text())
	assert.NotContains(t, reply.Envelope, "Say")
	reply.Message = logged(t, reply.Message)
	assert.Equal(t, completion, chat.API.Join(req, reply))

	for text, want := range map[string]string{
		`{"choices":[]}`: "no choices",
		`{"choices":[{"message":{"content":7}}]}`:                                                        "choices[0].message.content",
		`{"choices":[{"message":{}}],"x":` + strings.Repeat("[", 1001) + strings.Repeat("]", 1001) + "}": "nests deeper",
	} {
		_, err := chat.ReadWhole(text, wire.NewOutlet(wire.Call{}, chat.API))
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseRequest(f *testing.F) {
	for body := range refusals {
		f.Add(body)
	}
	for _, message := range awkward {
		f.Add(request(message, hello))
	}
	f.Fuzz(func(t *testing.T, text string) {
		body, err := engine.ParseJSON([]byte(text))
		if err != nil || wire.Depth([]byte(text)) > 200 {
			return
		}
		r, fieldErr := chat.API.Parse(body, 99)
		if fieldErr != nil {
			require.NotEmpty(t, fieldErr.Param)
			return
		}
		var entries []engine.Entry
		for _, m := range r.Messages {
			require.True(t, m.Equal(logged(t, m)), "the log must keep the message")
			resent, fieldErr := chat.ParseMessage(canonical(t, string(chat.FormatMessage(m))))
			require.Nil(t, fieldErr)
			require.Equal(t, transcript.FingerprintOf(m), transcript.FingerprintOf(resent), "a client that sends it back must be recognised")
			entries = append(entries, engine.Entry{Message: m})
		}
		entries, _ = transcript.Repair(entries, engine.Message.Size)
		r.Messages = nil
		for _, e := range entries {
			r.Messages = append(r.Messages, e.Message)
		}
		require.True(t, json.Valid(chat.Renderer.Body(promptOf(r))))
	})
}
