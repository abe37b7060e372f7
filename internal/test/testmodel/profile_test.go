package testmodel

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestProfilesRefuseWhatOthersTake(t *testing.T) {
	const id, reply = "abcDEF123", `{"role":"assistant","content":"hi"}`
	round := func(from, to string) string { return chat(user, strings.Replace(calls(id), from, to, 1), result(id)) }
	for _, tc := range []struct{ profile, body, want string }{
		{"openai", with(`"max_tokens":1`, chat(user)), "not supported"},
		{"openai", chat(user, with(`"reasoning_content":"hm"`, reply), user), "not permitted"},
		{"openai", round(`"type"`, `"extra_content":{},"type"`), "not permitted in a tool call"},
		{"openai", round(`"f"`, `"f.g"`), "name must match"},
		{"mistral", with(`"stream":true,"stream_options":{}`, chat(user)), "extra inputs"},
		{"mistral", chat(user, user), "alternate"},
		{"mistral", chat(user, calls(id), result(id), user), "after role 'tool'"},
		{"mistral", chat(user, calls("a"), result("a")), "id must match"},
		{"qwen", chat(system, system, user), "one system message"},
		{"qwen", chat(`{"role":"developer","content":"x"}`, user), "one system message"},
		{"qwen", chat(system, reply, user), "start with a user"},
		{"gemini", chat(calls(id), result(id)), "the user first"},
		{"gemini", chat(`{"role":"user","content":""}`), "empty"},
		{"gemini", round("", ""), "thought_signature"},
		{"gemini", round(`"type"`, `"extra_content":{"google":{"thought_signature":"forged"}},"type"`), "thought_signature"},
		{"gemini", round(`"type"`, `"extra_content":{"google":{"thought_signature":"`+skipSignature+`"}},"type"`), "needs a name"},
		{"deepseek", round("", ""), "reasoning_content"},
		{"deepseek", chat(`{"role":"user","content":[{"type":"image_url","image_url":{"url":"u"}}]}`), "type must be"},
	} {
		require.NoError(t, Check([]byte(tc.body)), tc.body)
		assert.ErrorContains(t, CheckProfile(tc.profile, []byte(tc.body)), tc.want, tc.profile)
	}
}

func TestProfilesMarkTheirReplies(t *testing.T) {
	for profile, path := range map[string]string{"gemini": "tool_calls.0." + signaturePath, "deepseek": "reasoning_content"} {
		m := Start(t, Config{Profile: profile, Respond: always(Response{ToolCalls: []ToolCall{{Name: "f"}}})})
		_, body := post(t, m, chat(user))
		assert.NotEmpty(t, gjson.Get(body, "choices.0.message."+path).Str, profile)
		post(t, m, chat(user, calls("a"), result("a")))
		assert.Len(t, m.Rejected(), 1, profile)
	}
}
