package store

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
)

func tombstoneOf(t *testing.T, key string) events.Record {
	r, err := events.Frame{Version: 2, Events: []events.Event{{ID: "01ARYZ6S41TSV4RRFFQ69G5FAV", Data: &events.Deleted{}}}}.Encode(events.Subject("", key))
	require.NoError(t, err)
	return r
}

// bodyNames asks the object store, and so does not depend on the catalogue.
func bodyNames(ctx context.Context, log *Log) (names []string) {
	objects, _ := log.bodies.List(ctx)
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

func TestADeletionListsOnlyItsOwnLargeBodies(t *testing.T) {
	ctx, log := open(t)
	ends := map[string]uint64{}
	store := func(key string) {
		r := record(key, key)
		r.Body = []byte("body")
		ends[key] = add(t, log, r, 0).Seq
	}
	deleteOne := func(key string) uint64 {
		require.NoError(t, log.ListBodies(ctx))
		before := log.js.Conn().Stats().InMsgs
		_, err := log.Replace(ctx, tombstoneOf(t, key), ends[key])
		require.NoError(t, err)
		return log.js.Conn().Stats().InMsgs - before
	}
	store("alone")
	alone := deleteOne("alone")
	for i := range 50 {
		store(fmt.Sprint(i))
	}
	assert.Equal(t, alone, deleteOne("7"), "messages received")
	assert.Len(t, bodyNames(ctx, log), 49)
}

func TestADeletionThatStoppedAtItsTombstoneIsFinished(t *testing.T) {
	ctx, log := open(t)
	old := add(t, log, large("a", "old"), 0)
	require.NoError(t, log.putBody(ctx, pack(large("a", "its frame was never stored"))))
	other := add(t, log, large("b", "other"), 0)
	tombstone := add(t, log, tombstoneOf(t, "a"), old.Seq) // with no rollup
	next := add(t, log, large("a", "new"), tombstone.Seq)
	coming := large("a", "its frame is on the way")
	require.NoError(t, log.putBody(ctx, pack(coming)))

	require.NoError(t, log.FinishReplace(ctx, next.Subject, next.Seq))
	require.Len(t, readAll(ctx, t, log), 4, "only a tombstone replaces anything")
	for range 2 {
		require.NoError(t, log.FinishReplace(ctx, tombstone.Subject, tombstone.Seq))
		assert.Equal(t, []events.Record{other, tombstone, next}, readAll(ctx, t, log))
		assert.ElementsMatch(t, []string{bodyName(pack(other)), bodyName(pack(next)), bodyName(pack(coming))}, bodyNames(ctx, log))
	}
}

func TestAWriterThatLosesToATombstoneLeavesNoBody(t *testing.T) {
	ctx, log := open(t)
	first := add(t, log, record("a", "1"), 0)
	_, err := log.Replace(ctx, tombstoneOf(t, "a"), first.Seq)
	require.NoError(t, err)
	_, err = log.Append(ctx, large("a", "late"), first.Seq)
	require.ErrorIs(t, err, ErrConflict)
	assert.Empty(t, bodyNames(ctx, log))
}

func TestOnlyPiecesThatNoBodyClaimsAreAbandoned(t *testing.T) {
	ctx, log := open(t)
	whole := add(t, log, large("a", "whole"), 0)
	object, err := log.bodies.GetInfo(ctx, bodyName(pack(whole)))
	require.NoError(t, err)
	stray := piecePrefix + "aaaaaaaaaaaaaaaaaaaaaa"
	_, err = log.js.PublishMsg(ctx, &nats.Msg{Subject: stray, Data: []byte("half")})
	require.NoError(t, err)

	require.NoError(t, log.AbandonPieces(ctx, piecePrefix+object.NUID))
	require.NoError(t, log.AbandonPieces(ctx, stray))
	assert.Equal(t, []events.Record{whole}, readAll(ctx, t, log))
	last, err := lastOf(ctx, log.cfg, log.catalogue.stream, stray)
	require.NoError(t, err)
	assert.Zero(t, last.Sequence)
}
