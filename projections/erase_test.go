package projections_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/projections"
)

func TestErasingBesideWritesAndReadsTakesOnlyDeletedSessions(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	db := open(t, dir)
	var seq uint64
	kept := create(t, &seq, "kept")
	apply(t, db, kept.records...)
	repeat := func(do func() error) func() {
		return work.Start(func(ctx context.Context) {
			for ctx.Err() == nil {
				assert.NoError(t, do())
			}
		})
	}
	stopErasing := repeat(func() error { return db.Erase(context.Background()) })
	stopReading := repeat(func() error {
		_, err := db.Records(kept.subject, 0, math.MaxInt)
		return err
	})
	say := func(w *writer, word string) {
		apply(t, db, w.write(&events.CommandAnswered{Answer: word + noise(random.IntN(18_000)) + word}))
		require.NoError(t, db.Flush())
	}
	for i := range 30 {
		gone := create(t, &seq, fmt.Sprint("secret", i))
		apply(t, db, gone.records...)
		say(gone, "secret")
		say(kept, "kept")
		apply(t, db, gone.write(&events.Deleted{}))
	}
	stopReading()
	stopErasing()
	require.NoError(t, db.Flush())
	holdsSecret := func() bool {
		return compress.Holds(must(os.ReadFile(filepath.Join(dir, "sessions.db"))), "secret")
	}
	require.True(t, holdsSecret())

	require.NoError(t, db.Close()) // what is owed outlasts the process
	db = open(t, dir)
	require.NoError(t, db.Erase(t.Context()))
	assert.False(t, holdsSecret())
	require.NoError(t, db.Check())
	assert.Equal(t, kept.records, must(db.Records(kept.subject, 0, math.MaxInt)))
}

func TestADeletionIsUnfinishedOnceEvenThroughARebuild(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	var seq uint64
	var log []events.Record
	var want []projections.Tombstone
	for _, key := range []string{"a", "b"} {
		w := create(t, &seq, key)
		want = append(want, projections.Tombstone{Subject: w.subject, Seq: w.write(&events.Deleted{}).Seq})
		w.write(&events.Created{Key: key})
		log = append(log, w.records...)
	}
	apply(t, db, log...)
	require.NoError(t, db.Close())
	db = open(t, dir)
	require.Equal(t, want, must(db.Unfinished(10)))
	require.NoError(t, db.Finish(want[:1]))
	require.NoError(t, db.Rebuild(func(fresh *projections.DB) error {
		apply(t, fresh, log...)
		return nil
	}))
	assert.Equal(t, want[1:], must(db.Unfinished(10)))
}

func TestAFileIsShrunkAgainAfterDeletionsThatCameWhileItWasCopied(t *testing.T) {
	db := open(t, t.TempDir())
	var seq uint64
	w := create(t, &seq, "large")
	w.write(&events.CommandAnswered{Answer: noise(480_000)})
	apply(t, db, w.records...)
	require.NoError(t, db.Flush())
	tombstone := w.write(&events.Deleted{})
	require.NoError(t, db.Shrink(t.Context(), func(fresh *projections.DB) error { return fresh.Apply(tombstone) }))
	_, sparse := db.Sparse()
	require.True(t, sparse)

	require.NoError(t, db.Shrink(t.Context(), func(*projections.DB) error { return nil }))
	_, sparse = db.Sparse()
	assert.False(t, sparse)
}
