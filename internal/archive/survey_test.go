package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/store"
)

// realBlock returns a block that JetStream wrote, and what examines other bytes in its place.
// It has records with a header and without, and a removal. The last is a frame.
func realBlock(t *testing.T) (block []byte, examine func([]byte) ([]fault, []byte)) {
	dir := t.TempDir()
	srv, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	defer srv.WaitForShutdown()
	defer srv.Shutdown()
	require.True(t, srv.ReadyForConnections(time.Minute))
	conn, err := nats.Connect("", nats.InProcessServer(srv))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	log, err := store.Open(t.Context(), js, store.Config{})
	require.NoError(t, err)
	record := events.Record{Subject: events.Subject("", "a"), Data: []byte("some text")}
	_, err = js.Publish(t.Context(), record.Subject, record.Data)
	require.NoError(t, err)
	_, err = log.Replace(t.Context(), record, 1)
	require.NoError(t, err)
	_, err = log.Append(t.Context(), record, 2)
	require.NoError(t, err)
	block, err = os.ReadFile(filepath.Join(dir, "jetstream/$G/streams/PIPELINE_LOG/msgs/1.blk"))
	require.NoError(t, err)

	path := filepath.Join(t.TempDir(), "1.blk")
	return block, func(content []byte) ([]fault, []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		faults, cured, err := (&survey{stream: "PIPELINE_LOG", blocks: []string{path}}).examine(path, true)
		require.NoError(t, err)
		return faults, cured
	}
}

func TestTheRealServersBlockHasTheFormatThatIsRead(t *testing.T) {
	t.Parallel()
	block, examine := realBlock(t)
	faults, _ := examine(block)
	require.Empty(t, faults)

	var seqs []uint64
	var headers []bool
	for r := raw(block); len(r) > 0; r = r[r.size():] {
		require.True(t, newChecker("PIPELINE_LOG", "1").intact(r), "at byte %d", len(block)-len(r))
		seqs = append(seqs, r.seq())
		headers = append(headers, little.Uint32(r)&hasHeader != 0)
		if r.seq()&removal == 0 {
			assert.Equal(t, events.Subject("", "a"), string(r.subject()))
			assert.True(t, bytes.HasSuffix(r.content(), []byte("some text")))
		}
	}
	assert.Equal(t, []uint64{1, 2, removal | 1, 3}, seqs)
	assert.Equal(t, []bool{false, true, false, true}, headers)
}

func TestEveryFlippedBitIsPutBack(t *testing.T) {
	t.Parallel()
	block, examine := realBlock(t)
	for bit := range 8 * len(block) {
		damaged := slices.Clone(block)
		damaged[bit/8] ^= 1 << (bit % 8)
		faults, cured := examine(damaged)
		require.Len(t, faults, 1, "bit %d", bit)
		require.Equal(t, repaired, faults[0].Cure, "bit %d", bit)
		require.Equal(t, block, cured, "bit %d", bit)
	}
}

func TestATornWriteIsNoFault(t *testing.T) {
	t.Parallel()
	block, examine := realBlock(t)
	for end := range len(block) + 1 {
		faults, _ := examine(block[:end])
		require.Empty(t, faults, "cut at %d", end)
		faults, _ = examine(append(slices.Clone(block[:end]), make([]byte, len(block)+checksumBytes-end)...))
		require.Empty(t, slices.DeleteFunc(faults, func(f fault) bool { return f.Cure == repaired }), "zeros from %d", end)
	}
}

func TestATornWriteHidesNoFaultBeforeIt(t *testing.T) {
	t.Parallel()
	block, examine := realBlock(t)
	for bits, want := range map[byte]cure{1: repaired, 3: voided} {
		damaged := slices.Concat(block, block[:40])
		damaged[bytes.LastIndex(block, []byte("text"))] ^= bits
		faults, cured := examine(damaged)
		require.Len(t, faults, 1)
		assert.Equal(t, want, faults[0].Cure)
		faults, _ = examine(cured)
		assert.Empty(t, faults)
	}
}

func TestARecordIsNotVoidedUnderADoubtfulSubject(t *testing.T) {
	t.Parallel()
	block, examine := realBlock(t)
	copy(block[bytes.LastIndex(block, []byte("pipeline.log.")):], events.Subject("", "b"))
	faults, _ := examine(block)
	require.Len(t, faults, 1)
	assert.Equal(t, cut, faults[0].Cure)
}
