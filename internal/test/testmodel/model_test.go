package testmodel

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func open(t *testing.T, m *Model, body string) *http.Response {
	t.Helper()
	resp, err := http.Post(m.URL+"/chat/completions", "application/json", strings.NewReader(body))
	require.NoError(t, err)
	return resp
}

func post(t *testing.T, m *Model, body string) (int, string) {
	t.Helper()
	resp := open(t, m, body)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(reply)
}

func always(r Response) func(*Call) Response { return func(*Call) Response { return r } }

func TestLimits(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg    Config
		body   string
		status int
		want   string
	}{
		"exactly the window": {Config{Window: 8}, chat(user), 200, `"prompt_tokens":8`},
		"over the window":    {Config{Window: 7}, chat(user), 400, "length is 7 tokens. However, your messages resulted in 8 tokens"},
		"with output":        {Config{Window: 10}, with(`"max_completion_tokens":3`, chat(user)), 400, "11 tokens (8 in the messages, 3 in"},
		"scaled":             {Config{Window: 11, Scale: 1.5}, chat(user), 400, "resulted in 12 tokens"},
		"bytes":              {Config{MaxBytes: 10}, chat(user), 413, "request_too_large"},
		"key":                {Config{Key: "k"}, chat(user), 401, "invalid_api_key"},
	} {
		t.Run(name, func(t *testing.T) {
			m := Start(t, tc.cfg)
			status, body := post(t, m, tc.body)
			assert.Equal(t, tc.status, status)
			assert.Contains(t, body, tc.want)
			assert.Equal(t, tc.status != 200, len(m.Rejected()) == 1)
		})
	}
}

func TestRecordsCopies(t *testing.T) {
	m := Start(t, Config{})
	body := chat(`{"role":"system","content":"You summarise a conversation briefly"}`, user, calls("a"), result("a"), user)
	_, reply := post(t, m, body)
	assert.Contains(t, reply, "Summary of")

	m.Calls()[0].Messages[2].ToolCalls[0].ID = "changed"
	call := m.Calls()[0]
	assert.Equal(t, body, string(call.Body))
	assert.True(t, call.Summary)
	assert.Equal(t, "hello", call.LastText())
	assert.Equal(t, []ToolCall{{"a", "f", "{}"}}, call.Messages[2].ToolCalls)
	assert.Equal(t, "a", call.Messages[3].ToolCallID)
}

func TestStreamFoldsInOpenAIsClient(t *testing.T) {
	m := Start(t, Config{Respond: always(Response{Text: "héllo wörld", ToolCalls: []ToolCall{{Name: "f", Arguments: `{"a":1}`}, {Name: "g"}}})})
	resp := open(t, m, with(`"stream":true,"stream_options":{"include_usage":true}`, chat(user)))
	defer resp.Body.Close()
	stream := ssestream.NewStream[openai.ChatCompletionChunk](ssestream.NewDecoder(resp), nil)
	var acc openai.ChatCompletionAccumulator
	chunks := 0
	for ; stream.Next(); chunks++ {
		require.True(t, acc.AddChunk(stream.Current()))
	}
	require.NoError(t, stream.Err())
	assert.Greater(t, chunks, 10)
	choice := acc.Choices[0]
	assert.Equal(t, "héllo wörld", choice.Message.Content)
	require.Len(t, choice.Message.ToolCalls, 2)
	assert.Equal(t, `{"a":1}`, choice.Message.ToolCalls[0].Function.Arguments)
	assert.Equal(t, "tool_calls", choice.FinishReason)
	assert.EqualValues(t, 8, acc.Usage.PromptTokens)

	_, unasked := post(t, m, with(`"stream":true`, chat(user)))
	assert.NotContains(t, unasked, "usage")
}

func TestScriptedResponses(t *testing.T) {
	m := Start(t, Config{})
	field := func(r Response, path string) string {
		m.SetRespond(always(r))
		_, body := post(t, m, chat(user))
		return gjson.Get(body, path).Raw
	}
	assert.Equal(t, "0", field(Response{Usage: &Usage{}}, "usage.prompt_tokens"))
	assert.Empty(t, field(Response{OmitUsage: true}, "usage"))
	assert.Equal(t, `"length"`, field(Response{FinishReason: "length"}, "choices.0.finish_reason"))
	assert.Equal(t, `{"x":1}`, field(Response{Message: json.RawMessage(`{"x":1}`)}, "choices.0.message"))

	m.SetRespond(always(Response{Status: 429, Body: "slow", Header: http.Header{"Retry-After": {"3"}}}))
	resp := open(t, m, chat(user))
	defer resp.Body.Close()
	assert.Equal(t, 429, resp.StatusCode)
	assert.Equal(t, "3", resp.Header.Get("Retry-After"))
	assert.Empty(t, m.Rejected())
}

func TestCut(t *testing.T) {
	m := Start(t, Config{Respond: always(Response{Text: "some text", Cut: true})})
	for _, body := range []string{chat(user), with(`"stream":true`, chat(user))} {
		resp := open(t, m, body)
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		assert.NotEmpty(t, got)
		assert.NotContains(t, string(got), "[DONE]")
	}
}

func TestBlockedStreamEndsWithItsClient(t *testing.T) {
	released := make(chan struct{})
	m := Start(t, Config{Respond: func(c *Call) Response {
		return Response{Text: "text", Between: func(int) {
			<-c.Context.Done()
			close(released)
		}}
	}})
	resp := open(t, m, with(`"stream":true`, chat(user)))
	assert.Len(t, m.Calls(), 1)
	resp.Body.Close()
	<-released
}

func TestListsModels(t *testing.T) {
	resp, err := http.Get(Start(t, Config{}).URL + "/models")
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "test-model", gjson.GetBytes(body, "data.0.id").Str)
}
