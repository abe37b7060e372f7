package projections_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestASessionsSizeIsAboutItsMemoryHoweverSmallItsParts(t *testing.T) {
	for _, tc := range []struct{ entries, blocks int }{{5000, 1}, {20, 1000}} {
		before, w := liveBytes(), create(t, new(uint64), "s")
		var names strings.Builder
		for i := range tc.entries / 2 {
			fmt.Fprintf(&names, "u%d a%d ", i, i)
		}
		commit := w.turn("k", names.String())
		for i := range commit.Entries {
			commit.Entries[i].Content = slices.Repeat([]engine.Block{engine.Text("a")}, tc.blocks)
		}
		w.write(commit)
		w.records = nil
		taken := liveBytes() - before
		assert.InEpsilon(t, taken, w.Bytes, 0.5, "%+v: %d bytes for %d", tc, w.Bytes, taken)
	}
}

func TestAnEntryWhoseCacheMarkerHasMovedKeepsItsTextOnce(t *testing.T) {
	const count, lines = 100, 4000
	before, w := liveBytes(), create(t, new(uint64), "s")
	commit, changed := &events.Committed{Length: count}, &events.ViewChanged{}
	for i := range count {
		entry := newEntry(engine.RoleToolResult, fmt.Sprint(i, strings.Repeat("line\n", lines)))
		sent := entry.Message
		entry.Extra = `{"cache_control":{"type":"ephemeral"}}`
		commit.Entries = append(commit.Entries, entry)
		changed.Wordings = append(changed.Wordings, events.Wording{Entry: entry.ID, Edits: events.EditsOf(entry.Message, sent)})
	}
	w.write(commit, &events.Admitted{}, changed)
	w.records = nil
	taken := liveBytes() - before
	assert.InEpsilon(t, count*lines*len("line\n"), taken, 0.2)
	assert.InEpsilon(t, taken, w.Trimmed().Bytes, 0.2)
}
