package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

func openIn(t *testing.T, dir string) (log *Log, stop func()) {
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	stop = func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	}
	t.Cleanup(stop)
	require.True(t, srv.ReadyForConnections(time.Minute))
	js, err := jetstream.New(testnats.Dial(t, srv.ClientURL()))
	require.NoError(t, err)
	log, err = Open(t.Context(), js, Config{})
	require.NoError(t, err)
	return log, stop
}

// The block begins with another subject, so [Config.Removable] would have nothing to avert.
func TestReplacingACorruptSubjectLeavesItsTombstone(t *testing.T) {
	t.Parallel()
	for _, corrupt := range []string{"a-1", "a-2", "a-3"} {
		dir, ends := t.TempDir(), map[string]uint64{}
		log, stop := openIn(t, dir)
		for _, text := range []string{"b-1", "a-1", "a-2", "a-3", "b-2"} {
			seq, err := log.Append(t.Context(), events.Record{Subject: events.Subject("", text[:1]), Data: []byte(text)}, ends[text[:1]])
			require.NoError(t, err)
			ends[text[:1]] = seq
		}
		stop()
		path := filepath.Join(dir, "jetstream/$G/streams/PIPELINE_LOG/msgs/1.blk")
		block, err := os.ReadFile(path)
		require.NoError(t, err)
		block[bytes.Index(block, []byte(corrupt))] ^= 1
		require.NoError(t, os.WriteFile(path, block, 0o600))

		log, _ = openIn(t, dir)
		tombstone := events.Record{Subject: events.Subject("", "a"), Data: []byte("gone")}
		end, err := log.SubjectEnd(t.Context(), tombstone.Subject)
		require.NoError(t, err)
		end, err = log.Replace(t.Context(), tombstone, end)
		require.NoError(t, err)
		var texts []string
		require.NoError(t, log.Scan(t.Context(), 0, end, func(r events.Record) error {
			texts = append(texts, string(r.Data))
			return nil
		}))
		assert.Equal(t, []string{"b-1", "b-2", "gone"}, texts, corrupt)
	}
}
