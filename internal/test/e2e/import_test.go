package e2e

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/replay"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func fileText(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func exportAs(s tn.Session, format string) string {
	return s.Do(http.MethodGet, s.Path("/export?format="+format), nil).OK().Body
}

// assertImports takes a file of that many messages through all that an imported session must do.
func assertImports(t *testing.T, g *tn.Gateway, key, file string, messages, compactions int) {
	t.Helper()
	s := g.Session(key)
	first := s.Post("/import", file).OK()
	assert.EqualValues(t, messages, first.Get("added.messages").Int(), key)
	assert.Len(t, s.List(s.Path("/messages")), messages, key)
	assert.Equal(t, compactions, compactionCount(s), key)

	s.Say("Go on.")
	assertNoneRejected(t, g)
	second := s.Post("/import", file).OK()
	assert.Equal(t, first.Get("added").Raw, second.Get("present").Raw, key)
	assert.JSONEq(t, `{"messages":0,"compactions":0,"other":0}`, second.Get("added").Raw, key)

	log := exportAs(s, "turnpipe")
	replayed, err := replay.Walk(strings.NewReader(log), "", func(replay.Moment) error { return nil })
	require.NoError(t, err, key)
	assert.Len(t, replayed.Path, messages+2, key)

	for _, format := range []string{"turnpipe", "openclaw", "openai"} {
		copied := g.Session(key + " as " + format)
		assert.Equal(t, format, copied.Post("/import", exportAs(s, format)).OK().Get("format").Str)
		if format == "openai" {
			assert.Equal(t, exportAs(s, format), exportAs(copied, format), key)
			continue
		}
		assert.Equal(t, column(s.List(s.Path("/messages")), "@this"), column(copied.List(copied.Path("/messages")), "@this"), key)
		assert.Equal(t, s.State().Get("context.tokens").Raw, copied.State().Get("context.tokens").Raw, key)
	}
}

func TestImportedSessionsContinueExportAndReplay(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	for name, want := range map[string][2]int{
		"tree.jsonl": {8, 1}, "linear.jsonl": {4, 1}, "openai.json": {5, 0}, "anthropic.json": {6, 0}, "claude-code.jsonl": {10, 1}, "codex.jsonl": {9, 1},
	} {
		assertImports(t, g, name, fileText(t, "../../archive/importer/testdata", name), want[0], want[1])
	}
	for _, call := range turnCalls(g) {
		assert.NotRegexp(t, `usage|stopReason|c2ln|b3BhcXVl|scratchpad|Be brief|Trains to`, string(call.Body))
	}
	g.Restart()
	tree := g.Session("tree.jsonl")
	tree.Say("And?")
	assert.Contains(t, sentTexts(lastTurnCall(g))[0], "A train leaves at 09:12.")
	assert.Regexp(t, `(?s)^{"type":"session".*"id":"a1".*"hits":1.*"id":"r1".*"id":"a3".*"firstKeptEntryId":"u3".*"id":"u4".*"green".*Go on`, exportAs(tree, "openclaw"))
}

func TestRealDataImports(t *testing.T) {
	t.Parallel()
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	g := startWindow(t, 1_000_000)
	for name, want := range map[string][2]int{
		"pi/large-session.jsonl": {914, 0}, "../openclaw/samples/transcript.jsonl": {26, 1}, "../openclaw/samples/deleted-archive.jsonl": {10, 1},
		"agent-logs/claude-code-1.jsonl": {115, 0}, "agent-logs/claude-code-2.jsonl": {75, 0},
	} {
		assertImports(t, g, filepath.Base(name), fileText(t, dir, name), want[0], want[1])
	}
	runs := fileText(t, dir, "tau-bench/airline.jsonl")
	g.Session("tau").Post("/import", runs).Refused(http.StatusBadRequest, "--conversation", "task0-trial0")
	g.Session("tau").Post("/import?conversation=task0-trial0", runs).OK()
	g.Session("tau").Say("Go on.")

	g.Restart("--context-window=32000")
	long := g.Session("too long for the window")
	long.Post("/import", fileText(t, dir, "pi/large-session.jsonl")).OK()
	long.Say("Go on.")
	assert.Positive(t, compactionCount(long))
	assertNoneRejected(t, g)
}

// okays returns an OpenClaw transcript of messages with these ids, all of which say the same.
func okays(session string, ids ...string) string {
	file, parent := fmt.Sprintf(`{"type":"session","id":%q}`+"\n", session), "null"
	for i, id := range ids {
		role := []string{"user", "assistant"}[i%2]
		file += fmt.Sprintf(`{"type":"message","id":%q,"parentId":%s,"message":{"role":%q,"content":"ok"}}`+"\n", id, parent, role)
		parent = `"` + id + `"`
	}
	return file
}

func TestAnImportKnowsEntriesByTheirIDs(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("s")
	check := func(file string, added int, warning string, want ...string) {
		t.Helper()
		answer := s.Post("/import", file).OK()
		assert.EqualValues(t, added, answer.Get("added.messages").Int())
		assert.Regexp(t, warning, answer.Get("warnings").Raw)
		assert.Equal(t, want, column(s.List(s.Path("/messages")), "id"))
	}
	const none = `^\[\]$`
	check(okays("x", "a", "b"), 2, none, "a", "b")
	check(okays("x", "a", "b", "c", "d"), 2, none, "a", "b", "c", "d")
	check(okays("x", "a", "b"), 0, none, "a", "b", "c", "d")
	check(strings.Replace(okays("x", "a", "b", "c", "d"), `"ok"`, `"changed"`, 1), 0, `1 message.* differ.*\\"a\\"`, "a", "b", "c", "d")
	assert.Equal(t, "ok", s.Texts()[0])
	check(okays("x", "a", "b", "e", "f"), 2, "another branch, so 2", "a", "b", "e", "f")
	check(okays("x", "g"), 1, "another branch, so 4", "g")
	check(okays("x", "a", "b", "c", "d"), 0, "another branch, so 1", "a", "b", "c", "d")

	s.Post("/import", okays("y", "p", "q")).Refused(http.StatusConflict, "another conversation")
	s.Post("/import", okays("x", "a", "new", "c")).Refused(http.StatusConflict, `the entry "c"`)
	s.Post("/import", okays("x", "a", "b", "c", "d", "h")+"oops\n").Refused(http.StatusBadRequest, "line 7")
	s.Say("mine")
	s.Post("/import", okays("x", "a", "b", "c", "d", "h")).Refused(http.StatusConflict, "turns of its own after message 4")
	assert.Len(t, s.Messages(), 6)
	assert.Len(t, s.Events("turn.committed"), 5)
}

func TestAnImportIsBounded(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-import-bytes=1MiB"}})
	s, line := g.Session("s"), `{"role":"user","content":"`+strings.Repeat("word ", 2000)+`"}`+"\n"
	s.Post("/import", strings.Repeat(line, 110)).Refused(http.StatusRequestEntityTooLarge, "max-import-bytes")
	s.Post("/import", gzipped(t, strings.Repeat(line, 110))).Refused(http.StatusRequestEntityTooLarge, "max-import-bytes")
	s.Post("/import", gzipped(t, strings.Repeat(line, 90))[:200]).Refused(http.StatusBadRequest, "gzip")
	s.Do(http.MethodGet, s.Path(""), nil).Refused(http.StatusNotFound)
	assert.EqualValues(t, 90, s.Post("/import", gzipped(t, strings.Repeat(line, 90))).OK().Get("added.messages").Int())
}

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	zipper := gzip.NewWriter(&out)
	_, _ = zipper.Write([]byte(text)) // Close reports the error
	require.NoError(t, zipper.Close())
	return out.String()
}
