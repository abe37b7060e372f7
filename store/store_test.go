package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

var errStop = errors.New("stop")

func open(t *testing.T) (context.Context, *Log) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	js, err := jetstream.New(testnats.Connect(t))
	require.NoError(t, err)
	log, err := Open(ctx, js, Config{})
	require.NoError(t, err)
	return ctx, log
}

func record(key, data string) events.Record {
	return events.Record{Subject: events.Subject("", key), Data: []byte(data)}
}

// large has a body that no NATS message could hold, even packed.
func large(key, data string) events.Record {
	r := record(key, data)
	r.Body = make([]byte, 2<<20)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(data))).Read(r.Body) // it never fails
	return r
}

// add returns r with the sequence that it got.
func add(t *testing.T, log *Log, r events.Record, after uint64) events.Record {
	t.Helper()
	var err error
	r.Seq, err = log.Append(t.Context(), r, after)
	require.NoError(t, err)
	return r
}

func readAll(ctx context.Context, t *testing.T, log *Log) (records []events.Record) {
	end, err := log.End(ctx)
	require.NoError(t, err)
	require.ErrorIs(t, log.Follow(ctx, 0, func(r events.Record) error {
		if records = append(records, r); r.Seq == end {
			return errStop
		}
		return nil
	}), errStop)
	return records
}

func TestAppendChecksItsOwnSubject(t *testing.T) {
	ctx, log := open(t)
	a1 := add(t, log, record("a", "1"), 0)
	b1 := add(t, log, record("b", "1"), 0)
	a2 := add(t, log, record("a", "2"), a1.Seq)
	for _, stale := range []uint64{0, a1.Seq, b1.Seq, a2.Seq + 1} {
		_, err := log.Append(ctx, record("a", "late"), stale)
		assert.ErrorIs(t, err, ErrConflict, "after %d", stale)
	}

	reopened, err := Open(ctx, log.js, Config{})
	require.NoError(t, err)
	assert.Equal(t, log.ID(), reopened.ID())
	assert.Equal(t, []events.Record{a1, b1, a2}, readAll(ctx, t, reopened))
	for key, want := range map[string]uint64{"a": a2.Seq, "b": b1.Seq, "new": 0} {
		end, err := reopened.SubjectEnd(ctx, events.Subject("", key))
		require.NoError(t, err)
		assert.Equal(t, want, end, key)
	}
}

func TestRacingWritersGiveOneWinner(t *testing.T) {
	ctx, log := open(t)
	for after := range uint64(20) {
		var writers sync.WaitGroup
		var winners atomic.Int32
		for writer := range 8 {
			writers.Go(func() {
				if _, err := log.Append(ctx, record("a", fmt.Sprint(writer)), after); err == nil {
					winners.Add(1)
				} else {
					assert.ErrorIs(t, err, ErrConflict)
				}
			})
		}
		writers.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
	assert.Len(t, readAll(ctx, t, log), 20)
}

func TestALostAcknowledgementIsToldFromALostRace(t *testing.T) {
	ctx, log := open(t)
	add(t, log, record("other", "mine"), 0)
	mine := add(t, log, record("a", "mine"), 0)
	seq, err := log.find(ctx, pack(mine), 0)
	require.NoError(t, err)
	assert.Equal(t, mine.Seq, seq)
	_, err = log.find(ctx, pack(record("a", "theirs")), 0)
	assert.ErrorIs(t, err, ErrConflict)
}

func TestLargeBodies(t *testing.T) {
	ctx, log := open(t)
	kept, lost := add(t, log, large("a", "kept"), 0), add(t, log, large("b", "lost"), 0)

	before, err := log.bodies.GetInfo(ctx, bodyName(pack(kept)))
	require.NoError(t, err)
	_, err = log.Append(ctx, kept, 0)
	require.ErrorIs(t, err, ErrConflict)
	after, err := log.bodies.GetInfo(ctx, bodyName(pack(kept)))
	require.NoError(t, err)
	assert.Equal(t, before.NUID, after.NUID, "a retry must not replace a body that others may be reading")

	require.NoError(t, log.bodies.Delete(ctx, bodyName(pack(lost))))
	lost.Body = nil
	assert.True(t, assert.ObjectsAreEqual([]events.Record{kept, lost}, readAll(ctx, t, log)), "a lost body must not stop the reader")
}

// On a replicated stream, a direct get can miss an acknowledged write.
func TestNoStreamAllowsDirectGets(t *testing.T) {
	ctx, log := open(t)
	direct := map[string]bool{}
	for info := range log.js.ListStreams(ctx).Info() {
		direct[info.Config.Name] = info.Config.AllowDirect
	}
	assert.Equal(t, map[string]bool{"PIPELINE_LOG": false, "OBJ_PIPELINE_BODIES": false}, direct)
}

func TestReplaceBlocksStaleWritersAndRemovesBodies(t *testing.T) {
	ctx, log := open(t)
	first, other := add(t, log, large("a", "first"), 0), add(t, log, large("b", "other"), 0)
	require.NoError(t, log.putBody(ctx, pack(large("a", "orphan"))))

	tombstone := large("a", "tombstone")
	_, err := log.Replace(ctx, tombstone, 0)
	require.ErrorIs(t, err, ErrConflict)
	require.True(t, assert.ObjectsAreEqual([]events.Record{first, other}, readAll(ctx, t, log)), "a refused Replace removes nothing")

	tombstone.Seq, err = log.Replace(ctx, tombstone, first.Seq)
	require.NoError(t, err)
	for _, stale := range []uint64{0, first.Seq} {
		_, err = log.Append(ctx, record("a", "late"), stale)
		assert.ErrorIs(t, err, ErrConflict)
	}
	assert.True(t, assert.ObjectsAreEqual([]events.Record{other, tombstone}, readAll(ctx, t, log)))
	assert.ElementsMatch(t, []string{bodyName(pack(other)), bodyName(tombstone)}, bodyNames(ctx, log))
}

func TestFollowResumesAndTailsUntilCancelled(t *testing.T) {
	ctx, log := open(t)
	seen := add(t, log, record("a", "1"), 0)
	want := []events.Record{add(t, log, record("a", "2"), seen.Seq)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var got []events.Record
	err := log.Follow(ctx, seen.Seq, func(r events.Record) error {
		if got = append(got, r); len(got) == 1 {
			want = append(want, add(t, log, record("b", "live"), 0))
		} else {
			cancel()
		}
		return nil
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, want, got)
}
