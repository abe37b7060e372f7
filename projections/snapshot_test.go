package projections_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

func newEntry(role engine.Role, text string) engine.Entry {
	return engine.Entry{ID: ulid.Make().String(), Message: engine.NewMessage(role, text), Tokens: 1}
}

// grow adds turns whose question has that many lines, and a summary of all but the last 50.
func (w *writer) grow(turns, lines int) {
	for i := range turns {
		question := newEntry(engine.RoleUser, fmt.Sprint(i, strings.Repeat("line\n", lines)))
		w.write(&events.Committed{Entries: []engine.Entry{question, newEntry(engine.RoleAssistant, "Yes.")}, Length: w.Length + 2, Owes: "legacy"})
	}
	w.write(&events.Compacted{Summary: newEntry(engine.RoleCompactionSummary, "Much."), Through: w.Path[len(w.Path)-101].ID})
}

func TestATrimmedSessionsMemoryFollowsItsContext(t *testing.T) {
	for _, tc := range []struct{ turns, lines int }{{200, 1000}, {2000, 1000}, {2000, 1}} {
		before, w := liveBytes(), create(t, new(uint64), "s")
		w.grow(tc.turns, tc.lines)
		trimmed := w.Trimmed()
		context := 0
		for _, e := range trimmed.Context {
			context += e.Size()
		}
		taken := liveBytes() - before
		assert.Less(t, taken, context*3/2+250_000, "%+v", tc)
		assert.InEpsilon(t, taken, trimmed.Bytes, 0.35, "%+v: %d bytes for %d", tc, trimmed.Bytes, taken)
		runtime.KeepAlive(trimmed)
	}
}

func TestASnapshotIsOnlyEverOfTheSessionThatTheLogHas(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db, w := open(t, dir), create(t, new(uint64), "s")
	w.grow(400, 1000)
	apply(t, db, w.records...)
	snapshot, head := must(w.Trimmed().Snapshot()), w.Head
	require.NoError(t, db.SaveSnapshot(snapshot))
	require.NoError(t, db.Close())
	db = open(t, dir)
	assert.Equal(t, w.Context, db.Snapshot(head).Context)
	for name, change := range map[string]func(*projections.Head){
		"another session": func(h *projections.Head) { h.ID = "other" },
		"another frame":   func(h *projections.Head) { h.Hash = "other" },
		"a shorter log":   func(h *projections.Head) { h.Version-- },
		"a damaged log":   func(h *projections.Head) { h.Damage = "some" },
	} {
		other := head
		change(&other)
		assert.Nil(t, db.Snapshot(other), name)
	}

	apply(t, db, w.write(&events.Deleted{}))
	require.NoError(t, db.SaveSnapshot(snapshot)) // one that was on its way
	assert.Nil(t, db.Snapshot(head))
	require.NoError(t, db.Check())
}

func TestAForkHasNoSnapshotWhileItsTextIsItsParents(t *testing.T) {
	t.Parallel()
	inherited := events.Inheritance{Entries: []engine.Entry{newEntry(engine.RoleUser, "The parent's secret.")}}
	w := &writer{t: t, subject: events.Subject("", "fork"), seq: new(uint64)}
	w.Inherit(inherited)
	w.write(&events.Created{Key: "fork", Origin: &events.Origin{SessionID: "parent", Frame: 2, Length: 1}})
	w.grow(400, 1000)
	assert.Nil(t, must(w.Trimmed().Snapshot()))
	w.write(&events.Detached{Inheritance: inherited})
	assert.NotNil(t, must(w.Trimmed().Snapshot()))
}

func TestATrimmedSessionTakesNoIDThatItMayLack(t *testing.T) {
	w := create(t, new(uint64), "s")
	w.grow(100, 1)
	for id, fresh := range map[string]bool{w.Path[20].ID: false, "of-another-tool": false, ulid.Make().String(): true} {
		entry := newEntry(engine.RoleUser, "Again.")
		entry.ID = id
		err := w.Trimmed().Apply(w.next(&events.Committed{Entries: []engine.Entry{entry}, Length: w.Length + 1}))
		assert.Equal(t, fresh, err == nil, "%s: %v", id, err)
	}
}
