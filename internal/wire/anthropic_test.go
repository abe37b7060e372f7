package wire_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// anthropicRefusal returns why the strict server refuses body, or "".
func anthropicRefusal(t *testing.T, body string) string {
	model := testmodel.Start(t, testmodel.Config{API: "anthropic"})
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, model.URL+"/messages", strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Anthropic-Version", "2023-06-01")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return model.Calls()[0].Rejected
}

// Logs name this renderer, so the file never changes. Line breaks in it are only for reading.
func TestAnthropicIsFrozen(t *testing.T) {
	t.Parallel()
	request, err := os.ReadFile("testdata/anthropic/request.json")
	require.NoError(t, err)
	body := string(renderer(t, "anthropic/1").Body(chatPrompt(t, string(request))))
	want, err := os.ReadFile("testdata/anthropic/anthropic-1.json")
	require.NoError(t, err)
	assert.Equal(t, strings.NewReplacer("\n", "", "\r", "").Replace(string(want)), body)
	assert.Empty(t, anthropicRefusal(t, body))

	for _, c := range []struct{ old, edit, refusal string }{
		{`"top_k"`, `"seed"`, "extra inputs"},
		{`"Hello."`, `" "`, "non-whitespace"},
		{`"tool_use_id":"call_0"`, `"tool_use_id":"other"`, "answers no tool_use"},
		{`"id":"call_0"`, `"id":"f.read:0"`, "plain id"},
		{`{"type":"text","text":"Hello."}`, `{"type":"thinking","thinking":"Hm.","signature":"c2ln"}`, "invalid signature"},
		{`"top_k":5`, `"cache_control":{"type":"ephemeral"}`, "maximum of 4"},
		{`"top_k":5`, `"thinking":{"type":"enabled","budget_tokens":3000}`, "less than max_tokens"},
	} {
		assert.Contains(t, anthropicRefusal(t, strings.Replace(body, c.old, c.edit, 1)), c.refusal)
	}
}

func TestAnthropicFields(t *testing.T) {
	t.Parallel()
	const (
		hi     = `"messages":[{"role":"user","content":"Hi"}]`
		budget = `"thinking":{"type":"enabled","budget_tokens":3000},`
		tools  = `"tools":[{"type":"function","function":{"name":"f"}}],`
		loop   = `"messages":[{"role":"user","content":"Hi"},{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f"}}]},` +
			`{"role":"tool","tool_call_id":"a","content":"1"}]`
		old = `"model":"claude-haiku-4-5",`
	)
	for _, c := range []struct{ request, path, want string }{
		{old + `"max_tokens":-1,` + hi, "max_tokens", "4096"},
		{old + budget + `"temperature":0,"top_k":1,` + hi, "[thinking.budget_tokens,temperature,top_k]", "[3000]"},
		{old + budget + `"max_tokens":3000,` + hi, "thinking.budget_tokens", "1500"},
		{old + budget + `"max_tokens":1024,` + hi, "thinking", ""},
		{old + budget + tools + `"tool_choice":{"type":"function","function":{"name":"f"}},` + hi, "[thinking,tool_choice]", `[{"type":"tool","name":"f"}]`},
		{old + budget + tools + loop, "thinking", ""},
		{old + `"reasoning_effort":"low",` + hi, "[thinking,output_config]", `[{"type":"enabled","budget_tokens":2048}]`},
		{`"model":"claude-opus-4-6","reasoning_effort":"low",` + hi, "[thinking,output_config]", `[{"type":"adaptive"},{"effort":"low"}]`},
		{old + `"reasoning_effort":"none","tool_choice":"auto",` + hi, "[thinking,tool_choice]", "[]"},
		{old + loop, "[tools.#.name,tool_choice]", `[["f"],{"type":"none"}]`},
		{old + `"stop":"x","metadata":{"user_id":"u","team":"t"},` + hi, "[stop_sequences,metadata]", `[["x"],{"user_id":"u"}]`},
	} {
		body := string(anthropic.Renderer.Body(chatPrompt(t, "{"+c.request+"}")))
		assert.Equal(t, c.want, gjson.Get(body, c.path).Raw, c.request)
		assert.Empty(t, anthropicRefusal(t, body), c.request)
	}
}

func TestAnthropicMarkersOfEarlierTurnsGiveWay(t *testing.T) {
	t.Parallel()
	marked := `{"role":"user","content":[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral","ttl":"1h"}}]},{"role":"assistant","content":"Yes"},`
	body := string(anthropic.Renderer.Body(chatPrompt(t, `{"model":"m","messages":[`+strings.Repeat(marked, 6)+`{"role":"user","content":"Bye"}]}`)))
	assert.Empty(t, anthropicRefusal(t, body))
	assert.Equal(t, `["1h","1h","1h",{"type":"ephemeral"}]`, gjson.Get(body,
		"[system.0.cache_control.ttl,messages.8.content.0.cache_control.ttl,messages.10.content.0.cache_control.ttl,messages.12.content.0.cache_control]").Raw)
}

func TestAnthropicThinkingGoesBackOnlyAfterItsOwnPrompt(t *testing.T) {
	t.Parallel()
	const message = `{"role":"assistant","content":"Één. Two.","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}}],` +
		`"reasoning_content":"Hm.","thinking_blocks":[{"type":"thinking","thinking":"Hm.","signature":"SIGNED1"},` +
		`{"type":"redacted_thinking","data":"SIGNED2","text_offset":6},{"type":"thinking","thinking":"","signature":"SIGNED3","text_offset":11,"call_offset":1}]}`
	const answer = `{"content":[{"type":"thinking","thinking":"Hm.","signature":"SIGNED1"},{"type":"text","text":"Één."},` +
		`{"type":"redacted_thinking","data":"SIGNED2"},{"type":"text","text":" Two."},{"type":"tool_use","id":"a","name":"f","input":{}},` +
		`{"type":"thinking","thinking":"","signature":"SIGNED3"}]}`
	prompt := chatPrompt(t, `{"model":"m","tools":[{"type":"function","function":{"name":"f"}}],"messages":[{"role":"user","content":"Hi"}]}`)
	client := &wire.Request{API: chat.API}
	read, err := anthropic.ReadWhole(answer, wire.NewOutlet(wire.Call{Body: anthropic.Renderer.Body(prompt), Client: client}, anthropic.API))
	require.NoError(t, err)
	assert.JSONEq(t, message, gjson.Get(string(chat.API.Join(client, read)), "choices.0.message").Raw)
	reply := read.Message
	assert.Equal(t, `{"anthropic":{"prefix":"1c41a1e36b2817892876031e"}}`, string(reply.Content[0].Extra), "logs hold the hash, so it never changes")

	prompt.Messages = append(prompt.Messages, &engine.Entry{Message: reply}, &engine.Entry{Message: engine.Message{Role: engine.RoleToolResult, ToolCallID: "a"}})
	kinds := func(name string) string {
		return fmt.Sprint(gjson.GetBytes(renderer(t, name).Body(prompt), "messages.1.content.#.type").Value())
	}
	for _, name := range []string{"anthropic/1", "anthropic/2"} {
		assert.Equal(t, "[thinking text redacted_thinking text tool_use thinking]", kinds(name))
	}
	for _, name := range slices.AppendSeq([]string{"openai/1", "anthropic/2", "responses/2", "text/1"}, maps.Values(profileRenderers)) {
		r := renderer(t, name)
		body := r.Body(prompt)
		assert.Equal(t, r.Name == anthropic.Renderer.Name, bytes.Contains(body, []byte("SIGNED")) || bytes.Contains(body, []byte("Hm.")), r.Name)
	}

	imported := slices.Clone(reply.Content)
	for i := range imported {
		imported[i].Extra = ""
	}
	prompt.Messages[1].Content = imported
	assert.Equal(t, "[text tool_use] [text text tool_use]", kinds("anthropic/1")+" "+kinds("anthropic/2"), "thinking from another program's prompt")
	prompt.Messages[1].Content, prompt.Addition = reply.Content, "Another."
	assert.Equal(t, "[text tool_use] [text text tool_use]", kinds("anthropic/1")+" "+kinds("anthropic/2"), "thinking from before the prompt changed")
}
