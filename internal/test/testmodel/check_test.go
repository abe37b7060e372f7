package testmodel

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	system = `{"role":"system","content":"be brief"}`
	user   = `{"role":"user","content":"hello"}`
)

func chat(messages ...string) string {
	return `{"model":"m","messages":[` + strings.Join(messages, ",") + `]}`
}

func with(fields, body string) string { return "{" + fields + "," + body[1:] }

func calls(ids ...string) string {
	var list []string
	for _, id := range ids {
		list = append(list, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":"f","arguments":"{}"}}`, id))
	}
	return `{"role":"assistant","content":null,"tool_calls":[` + strings.Join(list, ",") + `]}`
}

func result(id string) string {
	return fmt.Sprintf(`{"role":"tool","tool_call_id":%q,"content":""}`, id)
}

func TestRejects(t *testing.T) {
	round := func(from, to string) string {
		return chat(user, strings.Replace(calls("a"), from, to, 1), result("a"))
	}
	long := strings.Repeat("x", 41)
	m := Start(t, Config{})
	for name, tc := range map[string]struct{ body, want string }{
		"not JSON":                {`{`, "not a chat request"},
		"invalid UTF-8":           {chat("{\"role\":\"user\",\"content\":\"\xff\"}"), "UTF-8"},
		"no messages":             {chat(), "at least one"},
		"null message":            {chat("null"), "unknown role"},
		"unknown role":            {chat(`{"role":"toolResult","content":"x"}`), "unknown role"},
		"unknown part":            {chat(`{"role":"user","content":[{"type":"thinking"}]}`), "unknown part"},
		"image from a tool":       {chat(user, calls("a"), `{"role":"tool","tool_call_id":"a","content":[{"type":"image_url"}]}`), "unknown part"},
		"image without a URL":     {chat(`{"role":"user","content":[{"type":"image_url"}]}`), "needs image_url"},
		"text part without text":  {chat(`{"role":"user","content":[{"type":"text"}]}`), "needs text"},
		"no parts":                {chat(`{"role":"user","content":[]}`), "empty array"},
		"numeric content":         {chat(`{"role":"user","content":1}`), "wrong type"},
		"late system":             {chat(user, system, user), "must come before"},
		"assistant last":          {chat(user, `{"role":"assistant","content":"x"}`), "last message"},
		"null user content":       {chat(`{"role":"user","content":null}`), "may be null only"},
		"null assistant content":  {chat(user, `{"role":"assistant","content":null}`, user), "may be null only"},
		"null tool result":        {chat(user, calls("a"), `{"role":"tool","tool_call_id":"a"}`), "may be null only"},
		"empty tool_calls":        {chat(user, calls(), user), "empty array"},
		"calls from the user":     {round("assistant", "user"), "only the assistant"},
		"unanswered call":         {chat(user, calls("a", "b"), result("a"), user), "not answered"},
		"unanswered at the end":   {chat(user, calls("a", "b"), result("a")), "not answered"},
		"late result":             {chat(user, calls("a"), user, result("a")), "not answered"},
		"result without a call":   {chat(user, result("a")), "no open tool call"},
		"two results":             {chat(user, calls("a"), result("a"), result("a")), "no open tool call"},
		"id twice in a message":   {chat(user, calls("a", "a"), result("a")), "used twice"},
		"id in two turns":         {chat(user, calls("a"), result("a"), calls("a"), result("a")), "used twice"},
		"long id":                 {chat(user, calls(long), result(long)), "at most 40"},
		"id with punctuation":     {chat(user, calls("f.read:0"), result("f.read:0")), "does not match"},
		"empty id":                {chat(user, calls(""), result("")), "does not match"},
		"call without a type":     {round(`"type":"function",`, ""), `must be "function"`},
		"call without a name":     {round(`"name":"f",`, ""), "must not be empty"},
		"object arguments":        {round(`"{}"`, `{}`), "wrong type"},
		"null arguments":          {round(`"{}"`, `null`), "must be a string"},
		"options without stream":  {with(`"stream_options":{}`, chat(user)), "stream_options"},
		"negative output reserve": {with(`"max_tokens":-1`, chat(user)), "negative"},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorContains(t, Check([]byte(tc.body)), tc.want)
			status, _ := post(t, m, tc.body)
			assert.Equal(t, http.StatusBadRequest, status)
			rejected := m.Rejected()
			assert.Contains(t, rejected[len(rejected)-1].Rejected, tc.want)
		})
	}
}

func TestAccepts(t *testing.T) {
	longest := strings.Repeat("x", 40)
	for _, body := range []string{
		chat(system, system, user, user),
		chat(user, calls("a", longest), result(longest), result("a")),
		chat(user, `{"role":"assistant","content":"","tool_calls":null,"reasoning_content":"hm"}`, user),
		with(`"stream":true,"stream_options":{"include_usage":true},"unknown":1`, chat(user)),
	} {
		assert.NoError(t, Check([]byte(body)), body)
	}
}

func TestCountsTheWholeRequest(t *testing.T) {
	count := func(body string) int { return Count([]byte(body)) }
	base := count(chat(user))
	assert.Equal(t, 8, base)
	assert.Equal(t, base, count(with(`"max_tokens":500`, chat(user))))
	assert.Equal(t, base+2, count(chat(`{"role":"user","name":"ann","content":"hello"}`)))
	assert.Equal(t, base+765, count(chat(`{"role":"user","content":[{"type":"text","text":"hello"},{"type":"image_url","image_url":{"url":"u"}}]}`)))
	assert.Equal(t, base+4+5+4, count(chat(user, calls("a"), result("a"))))
	assert.Greater(t, count(with(`"tools":[{"type":"function","function":{"name":"f"}}]`, chat(user))), base+8)
}
