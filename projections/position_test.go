package projections_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// overtaken applies a log of 1 and 2 in order, holds 3 and 5 of one session, and applies 4 and 6 of another.
func overtaken(t *testing.T, db *projections.DB, lastOfQuick events.Data) (slow, quick *writer, log []events.Record) {
	seq := new(uint64)
	slow, quick = create(t, seq, "slow"), create(t, seq, "quick")
	log = []events.Record{
		slow.records[0], quick.records[0], slow.write(slow.turn("k1", "u1")), quick.write(quick.turn("k1", "u1")),
		slow.write(&events.Deleted{}), quick.write(lastOfQuick),
	}
	for _, r := range log {
		if r.Seq == 3 || r.Seq == 5 {
			db.Hold(r.Subject, r.Seq)
		} else {
			apply(t, db, r)
		}
	}
	return slow, quick, log
}

func TestRecordsThatPassedAHeldOneAreAppliedOnceAfterACrash(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	slow, quick, log := overtaken(t, db, &events.Claimed{})
	assert.Equal(t, []uint64{2, 2, 6}, []uint64{db.Applied(), db.AppliedOf(slow.subject), db.AppliedOf(quick.subject)})
	assert.Equal(t, quick.Head, must(db.Head(quick.subject)))
	apply(t, db, log[2])
	require.NoError(t, db.Close())

	db = open(t, dir)
	require.Equal(t, uint64(4), db.Applied())
	apply(t, db, log[4:]...)
	assert.Equal(t, uint64(6), db.Applied())
	assert.Equal(t, slow.Head, must(db.Head(slow.subject)))
	assert.Equal(t, quick.Head, must(db.Head(quick.subject)))
	assert.Equal(t, quick.records, must(db.Records(quick.subject, 0, 1<<20)))
}

func TestAHeldTombstoneIsFinishedBeforeOneThatPassedIt(t *testing.T) {
	db := open(t, t.TempDir())
	slow, quick, log := overtaken(t, db, &events.Deleted{})
	require.NoError(t, db.Flush())
	assert.Empty(t, must(db.Unfinished(9)))
	apply(t, db, log[2], log[4])
	require.NoError(t, db.Flush())
	assert.Equal(t, []projections.Tombstone{{Subject: slow.subject, Seq: 5}, {Subject: quick.subject, Seq: 6}}, must(db.Unfinished(9)))
}

func TestTheLossOfARecordThatPassedAHeldOneIsNoticed(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	slow, quick, log := overtaken(t, db, &events.Claimed{})
	require.NoError(t, db.Close())

	db = must(projections.Open(dir, "log", 5))
	defer db.Close()
	end, ahead := db.Ahead()
	require.True(t, ahead)
	require.NoError(t, db.Rewind(end))
	require.Equal(t, uint64(2), db.Applied())
	apply(t, db, log[2:5]...)
	assert.Equal(t, slow.Head, must(db.Head(slow.subject)))
	assert.Equal(t, "its last frame, number 3, is missing", must(db.Head(quick.subject)).Damage)
}

func TestARebuildEndsEveryHold(t *testing.T) {
	db := open(t, t.TempDir())
	slow, _, log := overtaken(t, db, &events.Claimed{})
	require.NoError(t, db.Rebuild(func(fresh *projections.DB) error {
		apply(t, fresh, log...)
		return nil
	}))
	assert.Equal(t, uint64(6), db.Applied())
	apply(t, db, log[2], log[4])
	assert.Equal(t, slow.Head, must(db.Head(slow.subject)))
}
