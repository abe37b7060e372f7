package projections_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

func open(t *testing.T, dir string) *projections.DB {
	db, err := projections.Open(dir, "log", math.MaxUint64)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func apply(t *testing.T, db *projections.DB, records ...events.Record) {
	t.Helper()
	for _, r := range records {
		require.NoError(t, db.Apply(r))
	}
}

// must is for reads, which fail only if the file does.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// atEveryFlushPoint applies records, with a flush before each of them in turn. It
// calls check while the rest is in the tail, once that is flushed, and after reopening.
func atEveryFlushPoint(t *testing.T, records []events.Record, check func(*projections.DB)) {
	for point := range records {
		dir := t.TempDir()
		db := open(t, dir)
		apply(t, db, records[:point]...)
		require.NoError(t, db.Flush())
		apply(t, db, records[point:]...)
		check(db)
		require.NoError(t, db.Flush())
		check(db)
		require.NoError(t, db.Close())
		db = open(t, dir)
		require.Equal(t, records[len(records)-1].Seq, db.Applied())
		check(db)
	}
}

func TestTailAndFileAgree(t *testing.T) {
	w := create(t, new(uint64), "key")
	w.write(&events.Admitted{Key: "chat", Digest: "request", Entries: entries("u1")}, &events.Planned{})
	turn := w.Turn.ID
	w.write(&events.LeaseAccepted{Engine: "legacy"})
	w.write(&events.Replied{Entry: entries("a1")[0]}, &events.Committed{Key: "chat", Digest: "commit", Length: 2, Owes: "legacy"})
	w.write(&events.CommandAnswered{Key: "command", Digest: "d", Answer: strings.Repeat("large", 110<<10)})
	w.write(&events.LeaseReleased{Lease: w.Leases[0].ID}, &events.EngineAdvanced{Engine: "legacy", Through: 1})

	atEveryFlushPoint(t, w.records, func(db *projections.DB) {
		require.Equal(t, w.Head, must(db.Head(w.subject)))
		for after := range w.records {
			require.True(t, assert.ObjectsAreEqual(w.records[after:], must(db.Records(w.subject, uint64(after), 1<<30))), "all after %d", after)
			require.True(t, assert.ObjectsAreEqual(w.records[after:after+1], must(db.Records(w.subject, uint64(after), 1))), "one after %d", after)
		}
		require.Empty(t, must(db.Records(w.subject, w.Version, 1)))
		for key, want := range map[string]projections.Receipt{
			"chat": {Turn: turn, Request: "request", Reply: 4, Commit: "commit"}, "command": {Request: "d", Reply: 5}, "new": {},
		} {
			require.Equal(t, want, must(db.Receipt(w.subject, key)))
		}
		require.Zero(t, must(db.Receipt(events.Subject("", "other"), "chat")))
	})
}

func TestOnlyTheLatestTipsStayInTheFileAndADeletionTakesEveryMark(t *testing.T) {
	w := create(t, new(uint64), "key")
	for _, step := range []string{"1", "2"} {
		w.write(&events.Admitted{Entries: entries("u" + step), Marks: events.Marks{Tips: []string{"asked " + step}}}, &events.Planned{})
		w.write(&events.Replied{Entry: entries("a" + step)[0], Marks: events.Marks{Tips: []string{"tip " + step}, Trail: []string{"trail " + step}}})
	}
	atEveryFlushPoint(t, w.records, func(db *projections.DB) {
		for _, mark := range []string{"tip 2", "trail 1", "trail 2"} {
			require.Equal(t, []projections.Head{w.Head}, must(db.Marked(mark)), mark)
		}
		require.NoError(t, db.Flush())
		require.Equal(t, 3, must(db.Marks()))
	})
	w.write(&events.Deleted{})
	atEveryFlushPoint(t, w.records, func(db *projections.DB) {
		require.NoError(t, db.Flush())
		require.Zero(t, must(db.Marks()))
	})
}

// noise compresses only to about three quarters.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)
}

func TestAnyRangeOfRecordsIsReadHoweverItWasFlushed(t *testing.T) {
	t.Parallel()
	db, random, seq := open(t, t.TempDir()), rand.New(rand.NewPCG(1, 2)), new(uint64)
	var writers []*writer
	for _, key := range []string{"a", "b", "c"} {
		writers = append(writers, create(t, seq, key))
		apply(t, db, writers[len(writers)-1].records...)
	}
	for range 600 {
		w := writers[random.IntN(len(writers))]
		apply(t, db, w.write(&events.CommandAnswered{Answer: noise(int(math.Pow(random.Float64(), 12) * 50_000))}))
		if random.IntN(4) == 0 {
			require.NoError(t, db.Flush())
		}
		after, maxBytes := random.IntN(len(w.records)), random.IntN(3)*random.IntN(60_000)
		end, size := after, 0
		for ; end < len(w.records) && (end == after || size < maxBytes); end++ {
			size += len(w.records[end].Data)
		}
		require.True(t, assert.ObjectsAreEqual(w.records[after:end], must(db.Records(w.subject, uint64(after), maxBytes))), "%d bytes after %d", maxBytes, after)
		foretold := must(db.RecordBytes(w.subject, uint64(after), maxBytes))
		require.GreaterOrEqual(t, foretold, size)
		require.Less(t, foretold, size+200_000)
	}
	require.NoError(t, db.Check())
}

func TestATombstoneLeavesNothingOfItsSession(t *testing.T) {
	w := create(t, new(uint64), "key")
	w.write(w.turn("old", "u1"))
	w.write(&events.Deleted{})
	atEveryFlushPoint(t, w.records, func(db *projections.DB) {
		require.Zero(t, must(db.Receipt(w.subject, "old")))
		require.Empty(t, must(db.List("", 9)))
		require.Empty(t, must(db.Unsettled("", 9)))
	})

	w.write(&events.Created{Key: "key"}, w.turn("new", "u1"))
	// A rebuild sees only what the tombstone left in the log.
	for _, log := range [][]events.Record{w.records, w.records[2:]} {
		atEveryFlushPoint(t, log, func(db *projections.DB) {
			require.Equal(t, w.records[2:], must(db.Records(w.subject, 0, 1<<20)))
			require.Zero(t, must(db.Receipt(w.subject, "old")))
			require.NotZero(t, must(db.Receipt(w.subject, "new")))
			require.Equal(t, []projections.Head{w.Head}, must(db.List("", 9)))
		})
	}
}

func TestDamageStopsOnlyItsSession(t *testing.T) {
	for name, spoil := range map[string]func(*writer) events.Record{
		"missing frame": func(w *writer) events.Record { w.write(&events.Claimed{}); return w.next(w.turn("k", "u1")) },
		"broken chain":  func(w *writer) events.Record { w.Hash = "other"; return w.next(w.turn("k", "u1")) },
		"half a frame":  func(w *writer) events.Record { return w.next(w.turn("k", "u1"), &events.StepFailed{}) },
		"not a frame":   func(w *writer) events.Record { r := w.next(); r.Data = []byte("?"); return r },
	} {
		t.Run(name, func(t *testing.T) {
			db, seq := open(t, t.TempDir()), new(uint64)
			w, healthy := create(t, seq, "damaged"), create(t, seq, "healthy")
			apply(t, db, w.records[0], healthy.records[0])
			require.ErrorIs(t, db.Apply(spoil(w)), projections.ErrDamaged)
			require.ErrorIs(t, db.Apply(w.next(&events.Claimed{})), projections.ErrDamaged)
			require.Equal(t, *seq, db.Applied())
			apply(t, db, healthy.write(healthy.turn("k", "u1")))

			assert.Equal(t, []projections.Head{healthy.Head}, must(db.Unsettled("", 9)))
			head := must(db.Head(w.subject))
			assert.ErrorContains(t, head.Err(), "after frame 1")
			assert.Equal(t, w.records[:1], must(db.Records(w.subject, 0, 1<<20)))
			assert.Zero(t, must(db.Receipt(w.subject, "k")))
		})
	}
}

func TestListsArePaged(t *testing.T) {
	db, seq := open(t, t.TempDir()), new(uint64)
	var created, unsettled []string
	for i := range 7 {
		w := create(t, seq, fmt.Sprint(i))
		w.write(w.turn("", "u1"))
		apply(t, db, w.records...)
		require.NoError(t, db.Flush())
		if created = append(created, w.ID); i%3 == 0 {
			apply(t, db, w.write(&events.EngineAdvanced{Engine: "legacy", Through: 1}))
		} else {
			unsettled = append(unsettled, w.subject)
		}
	}
	slices.Sort(unsettled)
	walk := func(list func(string, int) ([]projections.Head, error), cursor func(projections.Head) string) (pages [][]string) {
		for after := ""; len(pages) < 9; {
			var page []string
			for _, head := range must(list(after, 3)) {
				after = cursor(head)
				page = append(page, after)
			}
			if page == nil {
				break
			}
			pages = append(pages, page)
		}
		return pages
	}
	assert.Equal(t, slices.Collect(slices.Chunk(created, 3)), walk(db.List, func(h projections.Head) string { return h.ID }))
	assert.Equal(t, slices.Collect(slices.Chunk(unsettled, 3)), walk(db.Unsettled, func(h projections.Head) string { return events.Subject("", h.Key) }))
}

func TestAwait(t *testing.T) {
	db, w := open(t, t.TempDir()), create(t, new(uint64), "key")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, db.Await(ended, 1), context.Canceled)
	done := make(chan error)
	go func() { done <- db.Await(t.Context(), 1) }()
	apply(t, db, w.records...)
	require.NoError(t, <-done)
}

func TestAnUnusableFileIsReplaced(t *testing.T) {
	page := os.Getpagesize()
	for name, tc := range map[string]struct {
		source string
		end    uint64
		spoil  func([]byte) []byte
	}{
		"another log":         {"other", 1, bytes.Clone},
		"a bit inside a page": {"log", 1, func(file []byte) []byte { return bytes.ReplaceAll(file, []byte(`"key":"key"`), []byte(`"key":"kex"`)) }},
		"garbage":             {"log", 1, func([]byte) []byte { return bytes.Repeat([]byte("junk"), 9000) }},
		"cut short":           {"log", 1, func(file []byte) []byte { return file[:2*page] }},
		"pages zeroed":        {"log", 1, func(file []byte) []byte { clear(file[2*page:]); return file }},
	} {
		t.Run(name, func(t *testing.T) {
			dir, w := t.TempDir(), create(t, new(uint64), "key")
			db, path := open(t, dir), filepath.Join(dir, "sessions.db")
			apply(t, db, w.records...)
			require.NoError(t, db.Close())
			require.NoError(t, os.WriteFile(path, tc.spoil(must(os.ReadFile(path))), 0o600))

			db, err := projections.Open(dir, tc.source, tc.end)
			require.NoError(t, err)
			assert.Zero(t, db.Applied())
			apply(t, db, w.records...)
			assert.NoError(t, db.Close())
		})
	}
}

// The records of a large file are not read when it is opened.
func TestAMissingRecordIsNoticedWhenItIsRead(t *testing.T) {
	w := create(t, new(uint64), "key")
	for _, size := range []int{20_000, 20_000, 40_000, 100} { // three closed runs and an open one
		w.write(&events.CommandAnswered{Answer: noise(size)})
	}
	for version := range uint64(len(w.records)) {
		db, subject := open(t, t.TempDir()), w.records[0].Subject
		apply(t, db, w.records...)
		require.NoError(t, db.Flush())
		require.Equal(t, w.records, must(db.Records(subject, 0, math.MaxInt)))

		require.NoError(t, db.LoseRecord(subject, version+1))
		_, err := db.Records(subject, 0, math.MaxInt)
		require.ErrorIs(t, err, projections.ErrFileDamaged)
		assert.True(t, db.Broken())
	}
}

func TestAFileAheadOfTheLogIsRewoundOrReset(t *testing.T) {
	dir, seq := t.TempDir(), new(uint64)
	whole, cut := create(t, seq, "whole"), create(t, seq, "cut")
	db := open(t, dir)
	apply(t, db, whole.records[0], cut.records[0])
	require.NoError(t, db.Close())
	db = must(projections.Open(dir, "log", 1))
	defer db.Close()
	end, ahead := db.Ahead()
	require.True(t, ahead)

	require.NoError(t, db.Rewind(end))
	assert.Equal(t, end, db.Applied())
	assert.Empty(t, must(db.Head(whole.subject)).Damage)
	assert.Contains(t, must(db.Head(cut.subject)).Damage, "is missing")

	require.NoError(t, db.Reset())
	assert.Zero(t, db.Applied())
	apply(t, db, whole.records[0], cut.records[0])
	assert.NoError(t, db.Check())
}

func TestAFileInUseIsLeftAlone(t *testing.T) {
	t.Parallel() // it waits for the lock to time out
	dir := t.TempDir()
	open(t, dir)
	_, err := projections.Open(dir, "log", 0)
	assert.ErrorContains(t, err, "another process")
}

func TestAFrameThatIsTooNewIsNoDamageAndIsReadAfterTheUpgrade(t *testing.T) {
	for _, change := range [][2]string{{`"v":2`, `"v":3`}, {"session.claimed", "session.unheard-of"}} {
		dir, w := t.TempDir(), create(t, new(uint64), "key")
		written := w.write(&events.Claimed{Holder: "node"})
		tooNew := written
		tooNew.Data = []byte(strings.Replace(string(written.Data), change[0], change[1], 1))
		projections.AsAnotherRelease(func() {
			db := open(t, dir)
			apply(t, db, w.records[0])
			err := db.Apply(tooNew)
			require.ErrorIs(t, err, projections.ErrNeedsUpgrade)
			require.NotErrorIs(t, err, projections.ErrDamaged)
			require.NoError(t, db.Close())
			db = open(t, dir)
			head := must(db.Head(w.subject))
			require.NoError(t, db.Close())
			require.ErrorIs(t, head.Err(), projections.ErrNeedsUpgrade)
		})
		db := open(t, dir)
		require.Zero(t, db.Applied(), "the log is read again")
		apply(t, db, w.records...)
		require.Equal(t, w.Head, must(db.Head(w.subject)))
	}
}

func TestAnExpectedRecordStandsInOnlyForItsOwnBytes(t *testing.T) {
	db, w := open(t, t.TempDir()), create(t, new(uint64), "key")
	unwritten := w.records[0]
	unwritten.Seq = 0
	db.Expect(unwritten.Decoded())
	apply(t, db, w.records...)
	require.Equal(t, w.Head, must(db.Head(w.subject)))

	db.Expect(w.next(w.turn("loser", "u1")).Decoded())
	apply(t, db, w.write(w.turn("winner", "u1")))
	require.Equal(t, w.Head, must(db.Head(w.subject)))
	require.Zero(t, must(db.Receipt(w.subject, "loser")))
	require.Equal(t, w.records, must(db.Records(w.subject, 0, 1<<20)))
}
