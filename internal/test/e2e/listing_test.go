package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestATitleIsTheFirstWordsThatTheUserTyped(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for want, texts := range map[string][]string{
		"Fix the login": {"<system-reminder>\nBe careful.\n</system-reminder>\n", "  Fix\nthe login"},
		"Port it":       {"# AGENTS.md instructions for /w\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>", "<environment_context>x</environment_context> Port it"},
		"Check it":      {"[Request interrupted by user]", "Message Type: NEW_TASK\nSender: /root\nPayload:\n", "Check it"},
		"Later words":   {"/model"},
		"Hi. Why does the second pump leak so much?": {"Hi. Why does the second pump leak so much? It is new."},
		"Add a test":                  {"<user_info>linux</user_info><user_query>Add a test</user_query>"},
		"<b>bold</b> breaks":          {"<b>bold</b> breaks"},
		"<my-widget> is never closed": {"<my-widget> is never closed"},
		strings.Repeat("é", 60) + "…": {strings.Repeat("é", 99)},
	} {
		s := g.Session(want)
		var blocks []tn.Object
		for _, text := range texts {
			blocks = append(blocks, tn.Object{"type": "text", "text": text})
		}
		s.WithHeader("X-Heartbeat", "true").Say("Anything to do?")
		s.Chat(tn.Object{"role": "user", "content": blocks}).OK()
		s.Say("Later words")
		assert.Equal(t, want, s.State().Get("title").Str)
	}
}

func TestAClientsOwnTitleCallNamesTheSessionUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	for key, titleFirst := range map[string]bool{"before": true, "after": false} {
		s := g.Session(key).WithHeader("X-Session-History", "full").WithHeader("User-Agent", "some-agent/1.2 (linux)")
		side := func(system, reply string) {
			scriptTurns(g, testmodel.Response{Text: reply})
			s.Chat(tn.System(system), tn.User("About this: the pump leaks")).OK()
		}
		if titleFirst {
			side("You are a title generator.", `"Secret leak"`)
			scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest, Body: `{"error":{"message":"not now"}}`})
			offering(s, "read").Chat(tn.System("You mend things."), tn.User("the pump leaks")).Refused(http.StatusBadRequest)
		}
		offering(s, "read").Chat(tn.System("You mend things."), tn.User("the pump leaks")).OK()
		active := s.State().Get("activeAt").Time()
		if !titleFirst {
			assert.Equal(t, "the pump leaks", s.State().Get("title").Str)
			side("Name this.", "```json\n{\"title\": \"Secret leak\"}\n```")
		}
		side("Suggest what the user will ask next.", "How old is it?")
		assert.Equal(t, `["Secret leak","some-agent",1,2]`, s.State().Get("[title,client,turns,sideCalls]").Raw, key)
		assert.Equal(t, active, s.State().Get("activeAt").Time())
	}
	restartFromBlocks(t, g)
	assert.Equal(t, []string{"Secret leak", "Secret leak"}, column(g.List("/api/v1/sessions"), "title"))
	for _, key := range sessionKeys(g) {
		g.Do(http.MethodDelete, g.Session(key).Path(""), nil).OK()
	}
	awaitErasure(t, []*tn.Gateway{g}, "Secret leak", "the pump leaks")
}

func TestBookkeepingIsNoActivity(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	activeAt := func() time.Time { return s.State().Get("activeAt").Time() }
	s.Say(padded("one", 900))
	s.Say("two")
	before := activeAt()
	compactNow(t, s)
	s.WithHeader("X-Heartbeat", "true").Say("Anything to do?")
	s.Post("/assemble", tn.Object{}).OK()
	require.True(t, s.State().Get("updatedAt").Time().After(before))
	assert.Equal(t, before, activeAt())
	s.Say("three")
	assert.True(t, activeAt().After(before))
}

func TestAnAdminListsTenants(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for _, key := range []string{"a", "b", "deleted"} {
		g.Session(key).WithHeader("X-Tenant", "acme").Say("hello")
	}
	g.Do(http.MethodDelete, "/api/v1/sessions/deleted", nil, "X-Tenant", "acme").OK()
	listed := func() string {
		return g.Do(http.MethodGet, "/api/v1/admin/tenants", nil).OK().Get("data.#.[name,sessions,current]").Raw
	}
	g.Eventually("the projections have the deletion", func() bool { return listed() == `[["",0,true],["acme",2]]` })
}

func TestRealDataRecordedClientsAreListedByTitleAndName(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ api, want string }{
		"claude-code-2.1.358": {"anthropic", `["Side 3","claude-code"] ["child task READ","claude-code"]`},
		"codex-0.177.3":       {"responses", `["one READ","codex"] ["child task","codex"]`},
		"opencode-1.19.5":     {"openai", `["TITLE 1","opencode"] ["child task READ","opencode"]`},
	} {
		g, _ := playRecording(t, readRecording(t, name), "--upstream-api", tc.api)
		assert.Equal(t, tc.want, strings.Join(column(g.List("/api/v1/sessions")[:2], "[title,client]"), " "), name)
	}
}
