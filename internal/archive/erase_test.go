package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	"github.com/turnpipe/turnpipe/store"
)

// served is a log on a running server.
type served struct {
	Disk
	t    *testing.T
	js   jetstream.JetStream
	log  *store.Log
	ends map[string]uint64
	stop func()
}

func serve(t *testing.T, dir string) *served {
	srv, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
	require.NoError(t, err)
	srv.Start()
	s := &served{t: t, ends: map[string]uint64{}, stop: func() { srv.Shutdown(); srv.WaitForShutdown() }}
	s.Disk = Disk{Folder: dir, Streams: filepath.Join(dir, "jetstream", "$G", "streams"), Reports: filepath.Join(dir, "damaged")}
	t.Cleanup(s.stop)
	require.True(t, srv.ReadyForConnections(time.Minute))
	s.js, err = jetstream.New(testnats.Dial(t, "", nats.InProcessServer(srv)))
	require.NoError(t, err)
	s.log, err = store.Open(t.Context(), s.js, store.Config{})
	require.NoError(t, err)
	return s
}

func (s *served) write(how func(context.Context, events.Record, uint64) (uint64, error), key, text string) {
	var err error
	s.ends[key], err = how(s.t.Context(), events.Record{Subject: events.Subject("", key), Data: []byte(text)}, s.ends[key])
	require.NoError(s.t, err)
}

func (s *served) block(stream string) (path string, content []byte) {
	path = filepath.Join(s.Streams, stream, "msgs", "1.blk")
	content, err := os.ReadFile(path)
	require.NoError(s.t, err)
	return path, content
}

func (s *served) texts() (texts []string) {
	state, err := s.log.State(s.t.Context())
	require.NoError(s.t, err)
	require.NoError(s.t, s.log.Scan(s.t.Context(), 0, state.Last, func(r events.Record) error {
		texts = append(texts, string(r.Data))
		return nil
	}))
	return texts
}

func passes(t *testing.T, e *Eraser, n int) {
	for range n {
		require.NoError(t, e.Pass(t.Context()))
	}
}

func TestErasureReachesOnlyWhatATombstoneHasReplaced(t *testing.T) {
	s := serve(t, t.TempDir())
	e := &Eraser{Disk: s.Disk}
	s.write(s.log.Append, "a", "secret 1")
	s.write(s.log.Append, "b", `kept "type":"session.deleted" Nats-Rollup: sub`)
	passes(t, e, 1)
	s.write(s.log.Append, "b", "kept\r\nNats-Rollup: sub\r\n")
	s.write(s.log.Append, "a", "secret 2")
	s.write(s.log.Replace, "a", "gone")
	s.write(s.log.Append, "a", "new")
	want := s.texts()
	passes(t, e, 2)
	path, content := s.block("PIPELINE_LOG")
	assert.NotContains(t, string(content), "secret")

	passes(t, e, 3)
	assert.Empty(t, e.streams["PIPELINE_LOG"].owed, "the work comes to an end")
	s.stop()
	require.NoError(t, os.Remove(filepath.Join(filepath.Dir(path), "index.db")))
	assert.Equal(t, want, serve(t, s.Folder).texts())
}

func TestAnOverwriteThatIsCutShortAnywhereIsFinishedAtTheStart(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir())
	s.write(s.log.Append, "b", "kept")
	s.write(s.log.Replace, "a", "secret, with a header")
	s.write(s.log.Append, "a", "secret")
	s.write(s.log.Replace, "a", "gone")
	s.stop()
	path, before := s.block("PIPELINE_LOG")
	unfinished := intent{Block: strings.TrimPrefix(path, s.Folder)}
	for r := range checkerOf(path).records(before) {
		if bytes.Contains(r.raw, []byte("secret")) {
			unfinished.Records = append(unfinished.Records, place{r.offset, r.size(), r.seq()})
		}
	}
	text, _ := json.Marshal(unfinished)
	passes(t, &Eraser{Disk: s.Disk}, 2)
	_, after := s.block("PIPELINE_LOG")
	require.NotEqual(t, before, after)
	leftover := strings.TrimSuffix(path, "blk") + "new"
	require.NoError(t, os.WriteFile(leftover, before, 0o600))

	for cut := 0; cut < len(before); cut += 5 {
		for _, torn := range [][]byte{slices.Concat(after[:cut], before[cut:]), slices.Concat(before[:cut], after[cut:])} {
			require.NoError(t, os.WriteFile(path, torn, 0o600))
			require.NoError(t, os.WriteFile(filepath.Join(s.Folder, intentFile), text, 0o600))
			require.NoError(t, s.Mend(true, slog.New(slog.DiscardHandler)))
			_, mended := s.block("PIPELINE_LOG")
			require.Equal(t, after, mended, "cut at %d", cut)
		}
	}
	assert.NoDirExists(t, s.Reports)
	assert.NoFileExists(t, leftover)
}

func TestReportsLoseTheBytesOfDeletedSessions(t *testing.T) {
	s := serve(t, t.TempDir())
	for _, key := range []string{"a", "b", "a"} {
		s.write(s.log.Append, key, "words of "+key)
	}
	path, content := s.block("PIPELINE_LOG")
	report, err := s.keep("PIPELINE_LOG", fault{Block: path, Cure: cut, Lost: content[30:]})
	require.NoError(t, err)
	s.write(s.log.Replace, "a", "gone")
	passes(t, &Eraser{Disk: s.Disk}, 2)

	text, err := os.ReadFile(report)
	require.NoError(t, err)
	var f fault
	require.NoError(t, json.Unmarshal(text, &f))
	assert.NotContains(t, string(f.Lost), "words of a")
	assert.Contains(t, string(f.Lost), "words of b")
}

func TestTheStartOfALargeBodyThatWasNeverFinishedIsErased(t *testing.T) {
	s := serve(t, t.TempDir())
	const stream = "OBJ_PIPELINE_BODIES"
	_, err := s.log.Append(t.Context(), events.Record{Subject: events.Subject("", "b"), Data: []byte("b"), Body: []byte("kept")}, 0)
	require.NoError(t, err)
	_, err = s.js.Publish(t.Context(), "$O.PIPELINE_BODIES.C.aaaaaaaaaaaaaaaaaaaaaa", []byte("secret"))
	require.NoError(t, err)
	e := &Eraser{Disk: s.Disk, Abandon: s.log.AbandonPieces}
	passes(t, e, 4)
	_, content := s.block(stream)
	require.Contains(t, string(content), "secret", "its writer may go on")

	require.Len(t, e.streams[stream].unclaimed, 1)
	for last, since := range e.streams[stream].unclaimed {
		e.streams[stream].unclaimed[last] = since.Add(-abandonAfter)
	}
	passes(t, e, 3)
	_, content = s.block(stream)
	assert.NotContains(t, string(content), "secret")
	assert.Contains(t, string(content), "kept")
}
