package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// hostEntries returns a chain of entries after parent, of the user and the assistant in
// turn. Each id is the first word of its text.
func hostEntries(parent string, texts ...string) (entries []tn.Object) {
	for i, message := range dialogue(texts...) {
		id, _, _ := strings.Cut(texts[i], " ")
		entries, parent = append(entries, tn.Object{"id": id, "parentId": parent, "message": message}), id
	}
	return entries
}

// mirrored sends [hostEntries], and returns how many were added.
func mirrored(s tn.Session, parent string, texts ...string) int {
	s.T.Helper()
	return int(s.Post("/entries", tn.Object{"entries": hostEntries(parent, texts...)}).OK().Get("added").Int())
}

func TestMirroredEntriesAreAddedOnceAndFollowBranches(t *testing.T) {
	t.Parallel()
	g := start(t, tn.Options{})
	s := g.Session("s")
	assert.Equal(t, 2, mirrored(s, "", "a", "b"))
	assert.Equal(t, 2, mirrored(s, "", "a changed", "b", "c", "d"))
	g.Restart()
	assert.Zero(t, mirrored(s, "", "a", "b", "c", "d"))
	assert.Equal(t, []string{"a", "b", "c", "d"}, entryIDs(s))
	assert.NotContains(t, fetch(g, s.Path("/messages")).Body, "changed")

	assert.Equal(t, 2, mirrored(s, "b", "e", "f"))
	assert.Equal(t, []string{"a", "b", "e", "f"}, entryIDs(s))
	s.Post("/entries", tn.Object{"leafId": "d"}).OK()
	assert.Equal(t, []string{"a", "b", "c", "d"}, entryIDs(s))
	s.Post("/entries", tn.Object{"leafId": ""}).OK()
	assert.Empty(t, entryIDs(s))
	assert.Equal(t, 2, mirrored(s, "", "g", "h"))
	g.Restart()
	assert.Equal(t, []string{"g", "h"}, entryIDs(s))
}

func TestARefusedMirrorAddsNothing(t *testing.T) {
	t.Parallel()
	s := start(t, tn.Options{Flags: []string{"--max-messages=3"}}).Session("s")
	mirrored(s, "", "a", "b")
	send := func(more ...tn.Object) tn.Response {
		return s.Post("/entries", tn.Object{"entries": append(hostEntries("b", "c"), more...)})
	}
	send(hostEntries("lost", "d")...).Refused(http.StatusConflict, "lost")
	send(hostEntries("c", "d", "e", "f")...).Refused(http.StatusBadRequest, "max-messages")
	send(hostEntries("c", "")...).Refused(http.StatusBadRequest, "entries[1].id")
	send(hostEntries("c", strings.Repeat("d", 129))...).Refused(http.StatusBadRequest, "entries[1].id")
	send(tn.Object{"id": "d", "parentId": "c"}).Refused(http.StatusBadRequest, "entries[1].message")
	lost := s.Post("/entries", tn.Object{"entries": hostEntries("b", "c"), "leafId": "lost"}).Refused(http.StatusConflict, "lost")
	assert.Equal(t, "unknown_entry", lost.Get("error.code").Str)
	assert.Equal(t, []string{"a", "b"}, entryIDs(s))
}

func TestL4_MirroredTurnsReachTheEngineWithoutAnAssemble(t *testing.T) {
	contract(t, func(t *testing.T) {
		r := newRecorder()
		g := serve(t, r)
		s := g.Session("s")
		mirrored(s, "", "a", "b", "c", "d")
		r.await(g, "maintain", 2)
		mirrored(s, "", "a", "b", "c", "d", "e", "f")
		r.await(g, "maintain", 3)
		assert.Equal(t, "bootstrap maintain ingest ingest commitTurn ingest ingest commitTurn afterTurn maintain "+
			"ingest ingest commitTurn afterTurn maintain", r.order())
		var turns [][]string
		for _, p := range paramsOf[engine.CommitTurnParams](r) {
			turns = append(turns, textsOf(p.Messages))
		}
		assert.Equal(t, [][]string{{"a", "b"}, {"c", "d"}, {"e", "f"}}, turns)
	})
}

func TestAMirrorGoesOnFromEntriesThatAnEngineHasRewritten(t *testing.T) {
	t.Parallel()
	r := newRecorder()
	r.on("afterTurn", func(ctx context.Context, call recorded, _ any) error {
		r.on("afterTurn", nil)
		_, err := call.Runtime.RewriteTranscriptEntries(ctx, replace("c", engine.NewMessage(engine.RoleUser, "shorter")))
		return err
	})
	g := serve(t, r)
	s := g.Session("s")
	mirrored(s, "", "a", "b", "c", "d")
	r.await(g, "maintain", 2)
	assert.Equal(t, 2, mirrored(s, "", "a", "b", "c", "d", "e", "f"))
	assert.Regexp(t, `"a".*"b".*"shorter".*"d".*"e".*"f"`, s.Post("/assemble", nil).OK().Body)

	written := tn.Object{"summary": "The start.", "firstKeptEntryId": "c"}
	assert.True(t, s.Post("/compact", tn.Object{"written": written}).OK().Get("compacted").Bool())
	assert.Regexp(t, `"The start.".*"shorter".*"d".*"e".*"f"`, s.Post("/assemble", nil).OK().Body)
}

func TestRecallSummarisesAMirroredSessionInTheBackground(t *testing.T) {
	t.Parallel()
	g := startRecall(t, "--summary-model=small")
	s := g.Session("s")
	texts := []string{"fact " + vaultFact}
	for i := range 39 {
		texts = append(texts, padded(fmt.Sprint("e", i), 200))
	}
	mirrored(s, "", texts...)
	g.Eventually("there is a summary", func() bool { return compactionCount(s) > 0 })
	assert.Contains(t, string(summaryCalls(g)[0].Body), `"model":"small"`)
	assert.Regexp(t, "## Messages 1 to.*"+vaultFact, s.Post("/assemble", tn.Object{"prompt": "Which vault code?"}).OK().Body)
}

func TestBackgroundSummariesAskTheModelThatTheHostAssembledFor(t *testing.T) {
	t.Parallel()
	g := startRecall(t)
	s := g.Session("s")
	mirrored(s, "", "first", "second")
	s.Post("/assemble", tn.Object{"prompt": "third", "model": "the-hosts"}).OK()
	for i := range 20 {
		s.Commit(fmt.Sprint(i), tn.User(padded(fmt.Sprint("q", i), 200)), tn.Assistant(padded(fmt.Sprint("a", i), 200))).OK()
	}
	g.Eventually("there is a summary", func() bool { return compactionCount(s) > 0 })
	assert.Contains(t, string(summaryCalls(g)[0].Body), `"model":"the-hosts"`)
}

func TestAHostsSummaryIsRecordedUnlessOneCoversAsMuch(t *testing.T) {
	t.Parallel()
	g := start(t, tn.Options{})
	s := g.Session("s")
	write := func(summary, firstKept string) tn.Response {
		return s.Post("/compact", tn.Object{"written": tn.Object{"summary": summary, "firstKeptEntryId": firstKept}})
	}
	write("Nothing yet.", "a").Refused(http.StatusNotFound)
	mirrored(s, "", "a", "b", "c", "d", "e", "f")
	write(" ", "c").Refused(http.StatusBadRequest, "blank")
	write("Lost.", "lost").Refused(http.StatusBadRequest, "lost")

	require.True(t, write("Up to d.", "e").OK().Get("compacted").Bool())
	for _, firstKept := range []string{"a", "c", "e"} {
		assert.False(t, write("No more.", firstKept).OK().Get("compacted").Bool())
	}
	g.Restart()
	history := s.Post("/assemble", nil).OK()
	assert.Equal(t, `["compactionSummary","user","assistant"]`, history.Get("messages.#.role").Raw)
	assert.Equal(t, "Up to d.", history.Get("messages.0.summary").Str)
	assert.Equal(t, 1, compactionCount(s))
	assert.Empty(t, g.Model.Calls())
}
