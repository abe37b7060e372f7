package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// watchForChanges starts the session "a". Its result checks that the model has not
// been called since, and that nothing more is stored.
func watchForChanges(t *testing.T, g *tn.Gateway) (check func()) {
	s := g.Session("a")
	s.Commit("first", dialogue("A", "a")...).OK()
	facts := func() (ids []string) {
		for _, e := range s.Events() {
			if e.Get("type").Str != "engine.advanced" { // a note that may be written at any time
				ids = append(ids, e.Get("id").Str)
			}
		}
		return ids
	}
	before := facts()
	return func() {
		t.Helper()
		assert.Equal(t, before, facts())
		assert.Equal(t, []string{"a"}, column(g.List("/api/v1/sessions"), "key"))
		assert.Empty(t, g.Model.Calls())
	}
}

func TestEachLimitIsNamedAndCanBeReached(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-request-bytes=2KiB", "--max-json-depth=8", "--max-messages=3", "--max-key-bytes=16"}})
	unchanged, s := watchForChanges(t, g), g.Session("a")
	body := func(size, depth, messages int) string {
		text := `{"model":"test","advancementKey":"k","x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) +
			`,"messages":[` + strings.Repeat(`,{"role":"user","content":"[[[[[[[[["}`, messages)[1:] + `]}`
		return text + strings.Repeat(" ", size-len(text))
	}
	paths := []string{s.ChatPath(), completionsPath, s.Path("/turns")}
	for _, path := range paths {
		g.Do(http.MethodPost, path, body(2049, 8, 3)).Refused(http.StatusRequestEntityTooLarge, "max-request-bytes", "2048")
		g.Do(http.MethodPost, path, body(2048, 9, 3)).Refused(http.StatusBadRequest, "max-json-depth", "8")
		g.Do(http.MethodPost, path, body(2048, 8, 4)).Refused(http.StatusBadRequest, "max-messages", "3")
	}
	unsized, err := http.Post(g.URL+s.ChatPath(), "application/json", io.MultiReader(strings.NewReader(body(2049, 8, 3))))
	require.NoError(t, err)
	defer unsized.Body.Close()
	assert.Equal(t, http.StatusRequestEntityTooLarge, unsized.StatusCode, "a body of unknown length")

	key := strings.Repeat("é", 8)
	for _, refusal := range []tn.Response{
		g.Session(key + "x").Chat(tn.User("hi")), fetch(g, g.Session(key+"x").Path("")), s.Keyed(key + "x").Chat(tn.User("hi")), s.Commit(key+"x", tn.User("hi")),
	} {
		refusal.Refused(http.StatusBadRequest, "max-key-bytes", "16")
	}
	unchanged()

	g.Session(key).Keyed(key).Say("hi")
	for _, path := range paths {
		g.Do(http.MethodPost, path, body(2048, 8, 3)).OK()
	}
}

func TestBadInputNamesItsFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	unchanged := watchForChanges(t, g)
	const hi = `{"role":"user","content":"hi"}`
	chat := func(messages string) string { return `{"model":"test","messages":[` + messages + `]}` }
	with := func(field string) string { return `{"model":"test",` + field + `,"messages":[` + hi + `]}` }
	turn := func(messages string) string { return `{"advancementKey":"k","messages":[` + messages + `]}` }
	for _, c := range []struct{ route, body, param string }{
		{"chat", ``, "body"},
		{"chat", `{"model":`, "body"},
		{"chat", `[]`, "body"},
		{"chat", chat(hi) + `{}`, "body"},
		{"chat", with(`"x":` + strings.Repeat("[", 200) + strings.Repeat("]", 200)), "body"},
		{"chat", `{"messages":[` + hi + `]}`, "model"},
		{"chat", `{"model":7,"messages":[` + hi + `]}`, "model"},
		{"chat", `{"model":"test"}`, "messages"},
		{"chat", `{"model":"test","messages":{"0":` + hi + `}}`, "messages"},
		{"chat", chat(``), "messages"},
		{"chat", chat(`{"role":"system","content":"Only this."}`), "messages"},
		{"chat", chat(hi + `,null`), "messages[1]"},
		{"chat", chat(`{"role":"robot","content":"hi"}`), "messages[0].role"},
		{"chat", chat(`{"role":"assistant","content":"ho"}`), "messages[0].role"},
		{"chat", chat(hi + `,{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f"}}]}`), "messages[1].tool_calls"},
		{"chat", chat(hi + `,{"role":"system","content":7}`), "messages[1].content"},
		{"chat", chat(`{"role":"user"}`), "messages[0].content"},
		{"chat", chat(`{"role":"system","content":7},` + hi), "messages[0].content"},
		{"chat", chat(`{"role":"user","content":["hi"]}`), "messages[0].content[0].type"},
		{"chat", chat(`{"role":"user","content":[{"type":"text"}]}`), "messages[0].content[0].text"},
		{"chat", chat(`{"role":"user","content":[{"type":"image_url"}]}`), "messages[0].content[0].image_url.url"},
		{"chat", chat(`{"role":"tool","content":"r"}`), "messages[0].tool_call_id"},
		{"chat", chat(`{"role":"tool","tool_call_id":"unasked","content":"r"}`), "messages[0].tool_call_id"},
		{"chat", chat(`{"role":"assistant","tool_calls":[{}]},` + hi), "messages[0].tool_calls[0].id"},
		{"chat", with(`"n":2`), "n"},
		{"chat", with(`"stream":"yes"`), "stream"},
		{"chat", with(`"max_tokens":"many"`), "max_tokens"},
		{"chat", with(`"tools":{}`), "tools"},
		{"/turns", `{`, "body"},
		{"/turns", `[]`, "body"},
		{"/turns", `{"messages":[` + hi + `]}`, "advancementKey"},
		{"/turns", `{"advancementKey":7,"messages":[` + hi + `]}`, "advancementKey"},
		{"/turns", `{"advancementKey":"k"}`, "messages"},
		{"/turns", turn(`7`), "messages[0]"},
		{"/turns", turn(`{"content":"hi"}`), "messages[0].role"},
		{"/turns", turn(`{"role":"user","content":7}`), "messages[0].content"},
		{"/turns", turn(`{"role":"user","content":"hi","timestamp":"noon"}`), "messages[0].timestamp"},
		{"/turns", turn(`{"role":"toolResult","content":"r"}`), "messages[0].toolCallId"},
		{"/assemble", `{"tokenBudget":0}`, "tokenBudget"},
		{"/assemble", `{"tokenBudget":1.5}`, "tokenBudget"},
		{"/assemble", `{"prompt":[]}`, "prompt"},
		{"/assemble?format=xml", `{}`, "format"},
		{"/compact", `{"tokenBudget":-1}`, "tokenBudget"},
		{"/compact", `{"focus":7}`, "focus"},
	} {
		t.Run(c.param, func(t *testing.T) {
			client := &tn.Client{T: t, URL: g.URL}
			for _, s := range []tn.Session{client.Session("a"), client.Session("new")} {
				path := s.Path(c.route)
				if c.route == "chat" {
					path = s.ChatPath()
				}
				assert.Equal(t, c.param, s.Do(http.MethodPost, path, c.body).Refused(http.StatusBadRequest, c.param).Get("error.param").Str)
			}
		})
	}

	s := g.Session("a")
	s.WithHeader("X-Session-History", "some").Chat(tn.User("hi")).Refused(http.StatusBadRequest, "X-Session-History")
	s.WithHeader("Content-Encoding", "gzip").Chat(tn.User("hi")).Refused(http.StatusUnsupportedMediaType, "Content-Encoding")
	g.Do(http.MethodPost, completionsPath, greeting(), "X-Session-Key", "").Refused(http.StatusBadRequest, "X-Session-Key")
	g.Session("").Chat(tn.User("hi")).Refused(http.StatusBadRequest, "session key")
	g.Session("\xff").Chat(tn.User("hi")).Refused(http.StatusBadRequest, "UTF-8")
	g.Session(strings.Repeat("x", 513)).Chat(tn.User("hi")).Refused(http.StatusBadRequest, "512")
	s.Do(http.MethodPut, s.Path("/pins/nonsense"), nil).Refused(http.StatusNotFound, "nonsense")
	fetch(g, s.Path("/events?follow=perhaps")).Refused(http.StatusBadRequest, "follow")
	fetch(g, s.Path("/events"), "Last-Event-ID", "x").Refused(http.StatusBadRequest, "Last-Event-ID")
	fetch(g, "/v1/nonsense").Refused(http.StatusNotFound, "/v1/chat/completions")
	assert.Equal(t, "POST", fetch(g, s.Path("/reset")).Refused(http.StatusMethodNotAllowed, "POST").Header.Get("Allow"))
	unchanged()
}

// assertAllRefused tries each route that is guarded.
func assertAllRefused(g *tn.Gateway, status int, mention string, headers ...string) {
	g.T.Helper()
	client := tn.Client{T: g.T, URL: g.URL}
	for _, route := range []string{
		"POST /v1/chat/completions", "POST /s/a/v1/chat/completions", "GET /v1/models", "GET /s/a/v1/models", "GET /metrics",
		"GET /api/v1/engines", "GET /api/v1/sessions", "GET ~", "DELETE ~", "GET ~/messages", "GET ~/events", "GET ~/prompts", "GET ~/prompts/x",
		"PUT ~/pins/x", "POST ~/reset", "POST ~/compact", "POST ~/assemble", "POST ~/turns", "OPTIONS ~",
	} {
		method, path, _ := strings.Cut(strings.Replace(route, "~", "/api/v1/sessions/a", 1), " ")
		refusal := client.Do(method, path, greeting(), headers...).Refused(status, mention)
		assert.Empty(g.T, refusal.Header.Get("Access-Control-Allow-Origin"))
	}
}

func TestATokenGuardsAllButTheProbes(t *testing.T) {
	t.Parallel()
	const token = "a-token-of-some-length"
	g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_TOKEN": token}})
	unchanged := watchForChanges(t, g)
	for _, given := range []string{"", "Bearer ", "Bearer " + token[1:], "Basic " + token, token} {
		assertAllRefused(g, http.StatusUnauthorized, "token", "Authorization", given)
	}
	unchanged()

	stranger := tn.Client{T: t, URL: g.URL}
	stranger.Do(http.MethodGet, "/healthz", nil).OK()
	stranger.Do(http.MethodGet, "/readyz", nil).OK()
	g.Session("a").WithHeader("Host", "gateway.example").Say("hi")
	assert.Empty(t, lastTurnCall(g).Header.Get("Authorization"))
}

func TestAPageOnAnotherOriginIsRefused(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	unchanged := watchForChanges(t, g)
	for _, headers := range [][]string{
		{"Origin", "https://page.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
	} {
		assertAllRefused(g, http.StatusForbidden, "another origin", headers...)
	}
	unchanged()
	g.Session("a").WithHeader("Origin", g.URL).Say("hi")
	fetch(g, "/api/v1/sessions", "Sec-Fetch-Site", "same-origin").OK()
}

func TestWithoutATokenOnlyLocalNamesAreServed(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	unchanged := watchForChanges(t, g)
	for _, host := range []string{"page.example:8787", "localhost.page.example", "127.0.0.1.page.example"} {
		assertAllRefused(g, http.StatusForbidden, "PIPELINE_TOKEN", "Host", host, "Origin", "http://"+host)
	}
	unchanged()
	for _, host := range []string{"localhost:8787", "LOCALHOST", "app.localhost", "127.0.0.1", "[::1]:8787"} {
		fetch(g, "/api/v1/sessions", "Host", host).OK()
	}
}
