package store

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
)

func openErasing(t *testing.T, dir string) (log *Log, stop func()) {
	log, stop = openIn(t, dir)
	log.cfg.Erase = true
	return log, stop
}

func noisy(key string, bodyBytes int) events.Record {
	r := record(key, rand.Text()+rand.Text())
	if bodyBytes > 0 {
		r.Body = make([]byte, bodyBytes)
		_, _ = rand.Read(r.Body) // it never fails
	}
	return r
}

// messagesOf returns all that the streams have of a session, as it is stored.
func messagesOf(t *testing.T, log *Log, key string) (all [][]byte) {
	subject := events.Subject("", key)
	collect := func(msg *jetstream.RawStreamMsg) bool {
		all = append(all, msg.Data)
		return true
	}
	require.NoError(t, log.each(t.Context(), log.stream, subject, collect))
	require.NoError(t, log.each(t.Context(), log.catalogue.stream, piecePrefix+piecesOf(subject)+"*", collect))
	bodies, err := log.catalogue.of(t.Context(), subject)
	require.NoError(t, err)
	for _, body := range bodies {
		require.NoError(t, log.each(t.Context(), log.catalogue.stream, descriptionSubject(body.name), collect))
	}
	return all
}

// countInFiles counts the messages that some file holds.
func countInFiles(t *testing.T, dir string, messages [][]byte) int {
	missing := slices.Clone(messages)
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // files come and go
		missing = slices.DeleteFunc(missing, func(m []byte) bool { return bytes.Contains(content, m) })
		return nil
	}))
	return len(messages) - len(missing)
}

func TestJetStreamErasesADeletedSessionWhereverACrashHasComeBetween(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	log, stop := openErasing(t, dir)
	other := add(t, log, noisy("b", 2*pieceBytes), 0)
	first := add(t, log, noisy("a", 0), 0)
	second := add(t, log, noisy("a", 2*pieceBytes), first.Seq)
	last := add(t, log, noisy("a", 2*pieceBytes), second.Seq)
	require.NoError(t, log.putBody(ctx, pack(noisy("a", pieceBytes/2)))) // its frame was never stored
	_, err := log.js.Publish(ctx, piecePrefix+piecesOf(first.Subject)+"unfinished", noisy("a", 100).Body)
	require.NoError(t, err)
	doomed := messagesOf(t, log, "a")
	require.Greater(t, len(doomed), 10)

	tombstone := tombstoneOf(t, "a")
	tombstone.Seq, err = log.Replace(ctx, tombstone, last.Seq)
	require.NoError(t, err)
	late := noisy("a", 100)
	_, err = log.Append(ctx, late, last.Seq)
	require.ErrorIs(t, err, ErrConflict)
	next := add(t, log, noisy("a", 2*pieceBytes), tombstone.Seq)
	require.Equal(t, len(doomed), countInFiles(t, dir, doomed))

	// One gateway got this far.
	require.NoError(t, log.erase(ctx, log.stream, []uint64{last.Seq}))
	object, err := log.bodyInfo(ctx, bodyName(pack(last)))
	require.NoError(t, err)
	object.Deleted, object.Digest = true, ""
	require.NoError(t, log.describe(ctx, *object))
	stop()

	log, stop = openErasing(t, dir)
	var gateways sync.WaitGroup
	for range 2 {
		gateways.Go(func() { assert.NoError(t, log.FinishReplace(ctx, tombstone.Subject, tombstone.Seq)) })
	}
	gateways.Wait()
	assert.Zero(t, countInFiles(t, dir, append(doomed, late.Body)))
	stop()

	log, _ = openErasing(t, dir)
	assert.Equal(t, []events.Record{other, tombstone, next}, readAll(ctx, t, log))
}

func TestJetStreamErasesWhatItCanReadOfACorruptSession(t *testing.T) {
	t.Parallel()
	for corrupt := range 3 {
		dir := t.TempDir()
		log, stop := openErasing(t, dir)
		other, end := add(t, log, noisy("b", 0), 0), uint64(0)
		for range 3 {
			end = add(t, log, noisy("a", 0), end).Seq
		}
		later := add(t, log, noisy("b", 0), other.Seq)
		doomed := messagesOf(t, log, "a")
		stop()
		path := filepath.Join(dir, "jetstream/$G/streams/PIPELINE_LOG/msgs/1.blk")
		block, err := os.ReadFile(path)
		require.NoError(t, err)
		block[bytes.Index(block, doomed[corrupt])] ^= 1
		require.NoError(t, os.WriteFile(path, block, 0o600))

		log, _ = openErasing(t, dir)
		tombstone := tombstoneOf(t, "a")
		end, err = log.SubjectEnd(t.Context(), tombstone.Subject)
		require.NoError(t, err)
		tombstone.Seq, err = log.Replace(t.Context(), tombstone, end)
		require.NoError(t, err)
		require.NoError(t, log.FinishReplace(t.Context(), tombstone.Subject, tombstone.Seq))
		assert.Zero(t, countInFiles(t, dir, doomed), corrupt)
		assert.Equal(t, []events.Record{other, later, tombstone}, readAll(t.Context(), t, log), corrupt)
	}
}
