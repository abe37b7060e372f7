package e2e

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func exportOf(s tn.Session) string { return s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body }

// replayed returns the prompts of an export that replays clean.
func replayed(t *testing.T, export string) (prompts []string) {
	t.Helper()
	_, err := replay.Walk(strings.NewReader(export), "", func(m replay.Moment) error {
		if m.Body != nil {
			prompts = append(prompts, string(m.Body))
		}
		return nil
	})
	require.NoError(t, err)
	return prompts
}

func servedPrompts(s tn.Session) (prompts []string) {
	for _, id := range column(s.List(s.Path("/prompts")), "id") {
		prompts = append(prompts, s.Do(http.MethodGet, s.Path("/prompts/"+id), nil).OK().Body)
	}
	return prompts
}

// eventful leaves a session that has had a tool loop, a failure, a compaction and a large frame.
func eventful(t *testing.T, g *tn.Gateway, key string) tn.Session {
	s := g.Session(key)
	s.Keyed("first").Say(padded("one", 300))
	toolLoop(g, s, "two", 2, 300)
	scriptTurns(g, testmodel.Response{Status: http.StatusInternalServerError})
	s.Chat(tn.User("lost")).Refused(http.StatusInternalServerError)
	scriptTurns(g)
	compactNow(t, s)
	s.Keyed("last").Chat(picture('A', 600<<10)).OK()
	return s
}

func TestAnExportRestoresLosslessly(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	g.Session("source").Say("an earlier session")
	g.Do(http.MethodDelete, g.Session("source").Path(""), nil).OK()
	before := len(g.Model.Calls())
	source := eventful(t, g, "source")
	var received []string
	for _, call := range g.Model.Calls()[before:] {
		received = append(received, string(call.Body))
	}
	export := exportOf(source)
	require.Equal(t, received, replayed(t, export))

	restored := g.Session("copy")
	restored.Post("/import", export).OK()
	g.Restart()
	assert.Equal(t, received, servedPrompts(restored))
	assert.Equal(t, received, replayed(t, exportOf(restored)))
	assert.Equal(t, fetch(g, source.Path("/messages")).Body, fetch(g, restored.Path("/messages")).Body)
	assert.Equal(t, source.State().Get("context").Raw, restored.State().Get("context").Raw)
	assert.NotEqual(t, source.State().Get("sessionId").Str, restored.State().Get("sessionId").Str)
	copied := column(restored.Events(), "@this.[id,type,data]")
	assert.Equal(t, column(source.Events(), "@this.[id,type,data]")[1:len(copied)-1], copied[1:len(copied)-1])

	for key, message := range map[string]any{"first": tn.User(padded("one", 300)), "last": picture('A', 600<<10)} {
		retry := restored.Keyed(key).Chat(message).OK()
		assert.Equal(t, "true", retry.Header.Get("Idempotent-Replayed"))
		assert.Equal(t, source.Keyed(key).Chat(message).Body, retry.Body)
	}
	restored.Say("it goes on")
	texts := restored.Texts()
	restored.Post("/import", export).OK()
	source.Post("/import", export).OK()
	assert.Equal(t, texts, restored.Texts())
	source.Post("/import", exportOf(restored)).Refused(http.StatusConflict, "exists")
	assertNoneRejected(t, g)
}

func TestARestoredSessionIsNewToItsEngine(t *testing.T) {
	t.Parallel()
	r, held := newRecorder(), newLatch()
	g := serve(t, r)
	source, restored := g.Session("source"), g.Session("copy")
	source.Say("one")
	source.Post("/subagents", tn.Object{"childSessionKey": "child", "contextMode": "fork", "start": true}).OK()
	g.Model.SetRespond(held.hold)
	running := inBackground(func() tn.Response { return source.Chat(tn.User("two")) })
	held.await(g)
	export := exportOf(source)
	held.open()
	(<-running).OK()

	restored.Post("/import", export).OK()
	assert.Equal(t, `["idle",2,[]]`, restored.State().Get("[state,messages,subagents]").Raw)
	restored.Say("three")
	var met []string
	for _, p := range paramsOf[engine.BootstrapParams](r) {
		met = append(met, p.SessionID)
	}
	assert.Contains(t, met, restored.State().Get("sessionId").Str)
}

func TestADamagedExportImportsNothing(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	source, target := g.Session("source"), g.Session("target")
	source.Say("one")
	source.Say("two")
	export := exportOf(source)
	target.Post("/import", strings.Replace(export, `"two"`, `"too"`, 1)).Refused(http.StatusBadRequest, "line ")
	target.Post("/import", export[:strings.LastIndex(export, `{"type":"turnpipe.end"`)]).Refused(http.StatusBadRequest, "cut short")
	fetch(g, target.Path("")).Refused(http.StatusNotFound)

	torn, _, _ := strings.Cut(export, `"two"`)
	early, _, _ := strings.Cut(export, `"one"`)
	target.Post("/import", early).Refused(http.StatusBadRequest, "line 2: the file stops")
	for _, ending := range []string{"", "\r\n\r\n", "\x00\x00"} {
		assert.Contains(t, target.Post("/import", torn+ending).OK().Body, "middle of this line")
	}
	assert.Equal(t, source.Texts()[:2], target.Texts())
}

func TestAForkBeginsAtAnyPointAndOutlivesItsParent(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("parent")
	for _, text := range []string{padded("one", 300), padded("two", 300), "three"} {
		s.Say(text)
	}
	compactNow(t, s)
	texts := s.Texts()
	for key, want := range map[string]struct {
		at                   string
		messages, summarised int
	}{
		"prompt":  {s.Events("prompt.planned")[1].Get("id").Str, 2, 0},
		"commit":  {s.Events("turn.committed")[2].Get("id").Str, 6, 0},
		"entry":   {s.List(s.Path("/messages"))[2].Get("id").Str, 4, 0},
		"created": {s.State().Get("sessionId").Str, 0, 0},
		"now":     {"", 6, int(s.State().Get("context.summarised").Int())},
	} {
		fork := s.Post("/fork", tn.Object{"at": want.at, "sessionKey": key}).OK()
		assert.EqualValues(t, want.summarised, fork.Get("context.summarised").Int(), key)
		assert.Equal(t, texts[:want.messages], g.Session(key).Texts(), key)
	}
	// A fork gets all of its turns at once, and so does a session whose client brings its history.
	g.Session("brought").Chat(tn.User(texts[0]), tn.Assistant(texts[1]), tn.User("b"), tn.Assistant("c"), tn.User("d")).OK()
	for _, key := range []string{"now", "brought"} {
		from := g.Session(key)
		fork := from.Post("/fork", tn.Object{"at": from.List(from.Path("/messages"))[0].Get("id").Str}).OK()
		assert.Equal(t, texts[:2], g.Session(fork.Get("key").Str).Texts(), key)
	}
	s.Post("/fork", tn.Object{"sessionKey": "now"}).Refused(http.StatusConflict, `"now"`)
	s.Post("/fork", tn.Object{"at": "nothing"}).Refused(http.StatusNotFound, `"nothing"`)

	g.Do(http.MethodDelete, s.Path(""), nil).OK()
	g.Restart()
	g.Session("prompt").Say("instead")
	assert.Equal(t, []string{texts[0], texts[1], "instead"}, sentTexts(lastTurnCall(g)))
	g.Session("again").Post("/import", exportOf(g.Session("prompt"))).OK()
	assert.Equal(t, []string{string(lastTurnCall(g).Body)}, servedPrompts(g.Session("again")))
}

func TestAnExportOfASubagentHoldsWhatItShares(t *testing.T) {
	t.Parallel()
	g, other := tn.Start(t, tn.Options{}), tn.Start(t, tn.Options{})
	g.Session("parent").Say("one")
	g.Session("parent").Post("/subagents", tn.Object{"childSessionKey": "child", "contextMode": "fork", "start": true}).OK()
	child := g.Session("child")
	child.Say("two")
	other.Session("child").Post("/import", exportOf(child)).OK()
	other.Restart()
	assert.Equal(t, child.Texts(), other.Session("child").Texts())
	assert.Equal(t, replayed(t, exportOf(child)), servedPrompts(other.Session("child")))
}

func TestUndoingACompactionBringsBackTheOneBefore(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	s.Commit("a", exchanges("a", 4, 200)...).OK()
	compactNow(t, s)
	first := s.State().Get("context.summarised").Int()
	s.Commit("b", exchanges("b", 4, 200)...).OK()
	compactNow(t, s)
	require.Greater(t, s.State().Get("context.summarised").Int(), first)

	assert.Equal(t, first, s.Post("/uncompact", nil).OK().Get("context.summarised").Int())
	assert.Zero(t, s.Post("/uncompact", nil).OK().Get("context.summarised").Int())
	s.Post("/uncompact", nil).Refused(http.StatusConflict, "no summary")
	texts := s.Texts()
	s.Say("next")
	assert.Equal(t, append(texts, "next"), sentTexts(lastTurnCall(g)))
	assert.Equal(t, servedPrompts(s), replayed(t, exportOf(s)))
}

func TestTheTailOfAllSessionsKeepsToItsTenant(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_TOKEN": "a-token-for-the-tail"}})
	g.Session("before").Say("earlier")
	resp, err := g.Open(t.Context(), http.MethodGet, "/api/v1/events", nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	g.Session("theirs").WithHeader("X-Tenant", "other").Say("secret")
	g.Session("a").Say("one")
	g.Session("b").Say("two")

	var admitted []string
	for lines := bufio.NewScanner(resp.Body); len(admitted) < 2 && lines.Scan(); {
		if e := gjson.Parse(strings.TrimPrefix(lines.Text(), "data: ")); e.Get("type").Str == "step.admitted" {
			admitted = append(admitted, e.Get("session").Str+" "+e.Get("data.entries.0.message.content").Str)
		}
	}
	assert.Equal(t, []string{"a one", "b two"}, admitted)
}
