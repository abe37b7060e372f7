package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestThePageNeedsNoTokenAndItsDataDoes(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_TOKEN": "a-token-for-this-test"}})
	stranger := tn.Client{T: t, URL: g.URL}
	page := stranger.Do(http.MethodGet, "/", nil).OK()
	assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	script := stranger.Do(http.MethodGet, "/inspector/main.js", nil).OK()
	assert.Contains(t, script.Header.Get("Content-Type"), "text/javascript")
	assert.Equal(t, http.StatusNotModified, stranger.Do(http.MethodGet, "/inspector/main.js", nil, "If-None-Match", script.Header.Get("ETag")).Status)
	for _, path := range []string{"/index.html", "/inspector/", "/inspector/main.ts"} {
		stranger.Do(http.MethodGet, path, nil).Refused(http.StatusNotFound, "no such route")
	}
	for _, route := range []string{"/timeline", "/entries", "/prompts/1/sources"} {
		stranger.Do(http.MethodGet, g.Session("s").Path(route), nil).Refused(http.StatusUnauthorized)
	}
}

func TestTheTimelineIsLightAndCanBeResumed(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("s")
	s.Commit("1", tn.User(strings.Repeat("é", 20_000)), tn.Assistant("Two\nlines")).OK()
	first := s.Do(http.MethodGet, s.Path("/timeline"), nil).OK()
	assert.Less(t, len(first.Body), 2000)
	entries := first.Get(`data.#(type=="turn.committed").entries`)
	assert.Equal(t, strings.Repeat("é", 60)+"…", entries.Get("asked").Str)
	assert.Equal(t, "Two lines", entries.Get("said").Str)

	s.Commit("2", tn.User("Again"), tn.Assistant("Yes")).OK()
	rest := s.Do(http.MethodGet, s.Path("/timeline?cursor="+first.Get("frame").Raw), nil).OK()
	assert.JSONEq(t, `["Again"]`, rest.Get(`data.#(type=="turn.committed")#.entries.asked`).Raw)
	assert.GreaterOrEqual(t, len(s.List(s.Path("/timeline?limit=1"))), len(first.Get("data").Array())+len(rest.Get("data").Array()))
	s.Do(http.MethodGet, s.Path("/timeline?cursor=x"), nil).Refused(http.StatusBadRequest, "cursor")
}

func TestEntriesAreListedOnABranchThatWasLeft(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("s")
	s.Commit("1", tn.User("a"), tn.Assistant("b"), tn.User("c"), tn.Assistant("d")).OK()
	path := s.Path("/entries?last=" + s.List(s.Path("/messages"))[3].Get("id").Str)
	s.Post("/reset", nil).OK()

	page := s.Do(http.MethodGet, path+"&count=3&limit=2", nil).OK()
	assert.JSONEq(t, `[1,2]`, page.Get("data.#.position").Raw)
	assert.JSONEq(t, `[3]`, s.Do(http.MethodGet, path+"&cursor="+page.Get("next").Str, nil).OK().Get("data.#.position").Raw)
	s.Do(http.MethodGet, path+"&count=0", nil).Refused(http.StatusBadRequest, "count")
	s.Do(http.MethodGet, s.Path("/entries?last=none"), nil).Refused(http.StatusNotFound, "last")
}

// sourcesOfLast returns the sources of the session's latest prompt.
func sourcesOfLast(s tn.Session, find string) tn.Response {
	prompts := s.List(s.Path("/prompts"))
	return s.Do(http.MethodGet, s.Path("/prompts/"+prompts[len(prompts)-1].Get("id").Str+"/sources?find="+url.QueryEscape(find)), nil)
}

func TestSourcesSayWhatBecameOfEachEntry(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("s")
	s.Commit("1", tn.User("A secret (old)"), tn.Assistant("Noted")).OK()
	s.Post("/reset", nil).OK()
	s.Commit("2", tn.User("A secret (pinned)"), tn.Assistant("A SECRET (long) "+strings.Repeat("word ", 900))).OK()
	s.Commit("3", tn.User("Recent"), tn.Assistant("Fine")).OK()
	s.Do(http.MethodPut, s.Path("/pins/"+s.List(s.Path("/messages"))[0].Get("id").Str), nil).OK()
	require.True(t, s.Post("/compact", nil).OK().Get("compacted").Bool())
	assert.True(t, sourcesOfLast(s, "secret (long)").OK().Get("seen").Bool(), "the summariser's prompt")
	s.Post("/turns", tn.Object{
		"advancementKey": "4", "isHeartbeat": true, "messages": []tn.Object{tn.User("Tick"), tn.Assistant("NO_REPLY")},
	}).OK()
	s.Say("Which secret (if any)?")
	s.Commit("5", tn.User("A secret (later)"), tn.Assistant("Noted")).OK()

	sources := sourcesOfLast(s, "secret (").OK()
	assert.JSONEq(t, `["summary","pinned","history","history","turn"]`, sources.Get("sent.#.fate").Raw)
	assert.JSONEq(t, `[["summarised",1,1],["excluded",4,2]]`, sources.Get("omitted.#.[fate,position,count]").Raw)
	assert.JSONEq(t, `["pinned","summarised","turn","branch"]`, sources.Get("matches.#.fate").Raw)
	sourcesOfLast(s, strings.Repeat("x", 64<<10+1)).Refused(http.StatusBadRequest, "find")
}

func TestSourcesShowWhatTheHostTrimmed(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{Flags: []string{"--context-window=2000", "--compact-threshold=off"}}).Session("s")
	for i := range 10 {
		s.Commit(fmt.Sprint(i), tn.User(strings.Repeat("word ", 200)), tn.Assistant("Noted")).OK()
	}
	trimmed := s.Say("And now?").Header.Get("X-Context-Trimmed")
	sources := sourcesOfLast(s, "").OK()
	assert.JSONEq(t, `[["trimmed",0,`+trimmed+`]]`, sources.Get("omitted.#.[fate,position,count]").Raw)
	assert.Equal(t, "made", sources.Get("sent.0.fate").Str)
	body := s.Do(http.MethodGet, s.Path("/prompts/"+s.List(s.Path("/prompts"))[0].Get("id").Str), nil).OK().Body
	assert.Equal(t, gjson.Get(body, "messages.#").Int(), sources.Get("sent.#").Int())
}
