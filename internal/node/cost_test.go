package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/compress"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// meter counts from outside: what is on disk in every stream, and every message
// on the bus.
type meter struct {
	t   *testing.T
	js  jetstream.JetStream
	bus *nats.Conn
	all *nats.Subscription
}

func newMeter(t *testing.T, g *tn.Gateway) *meter {
	m := &meter{t: t}
	log, err := g.Node.ConnectToLog()
	require.NoError(t, err)
	m.js, err = jetstream.New(log)
	require.NoError(t, err)
	m.bus, err = nats.Connect(g.Node.BusURL())
	require.NoError(t, err)
	t.Cleanup(m.bus.Close)
	m.all, err = m.bus.SubscribeSync(">")
	require.NoError(t, err)
	require.NoError(t, m.bus.Flush())
	return m
}

// stored counts the frames' bytes unpacked, since how well an id compresses is chance.
func (m *meter) stored() (writes, bytes int) {
	streams := m.js.ListStreams(m.t.Context())
	for info := range streams.Info() {
		writes += int(info.State.LastSeq)
		if !strings.HasPrefix(info.Config.Name, "PIPELINE_LOG") {
			bytes += int(info.State.Bytes)
			continue
		}
		stream, err := m.js.Stream(m.t.Context(), info.Config.Name)
		require.NoError(m.t, err)
		for seq := range info.State.LastSeq {
			msg, err := stream.GetMsg(m.t.Context(), seq+1)
			require.NoError(m.t, err)
			frame, err := compress.Unpack(nil, msg.Data)
			require.NoError(m.t, err)
			bytes += len(frame)
		}
	}
	require.NoError(m.t, streams.Err())
	return writes, bytes
}

// busBytes adds up what is on the bus until the turn's last call is delivered. JetStream's own pulls and
// acknowledgements come by the clock.
func (m *meter) busBytes() (bytes int) {
	for {
		msg, err := m.all.NextMsgWithContext(m.t.Context())
		require.NoError(m.t, err)
		if !strings.HasPrefix(msg.Subject, "$") {
			bytes += len(msg.Data)
		}
		if isDelivery := strings.HasPrefix(msg.Reply, "$JS.ACK."); isDelivery && strings.HasSuffix(msg.Subject, ".after-turn") {
			return bytes
		}
	}
}

func TestAPlainTurnMakesTwoWritesOfASizeThatDoesNotGrow(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("Twenty bytes a go . ", 10)
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Respond: func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: text}
	}}, Flags: []string{"--idle-flush=1h"}})
	require.True(t, g.Node.SyncsAlways())
	m, s := newMeter(t, g), g.Session("a")

	turns := 0
	// cost takes three turns, and returns the bytes of the last.
	cost := func() (logBytes, busBytes int) {
		for range 3 {
			turns++
			writesBefore, bytesBefore := m.stored()
			s.Keyed(fmt.Sprintf("%04d", turns)).With("stream", turns%2 == 0).Chat(tn.System(text), tn.User(text)).OK()
			writes, bytes := m.stored()
			require.Equal(t, 2, writes-writesBefore, "turn %d", turns)
			logBytes, busBytes = bytes-bytesBefore, m.busBytes()
		}
		return logBytes, busBytes
	}
	cost()
	earlyLog, earlyBus := cost()

	var history []any
	for range 500 {
		history = append(history, tn.User(text), tn.Assistant(text))
	}
	s.Commit("history", history...).OK()
	m.busBytes()
	cost()
	lateLog, lateBus := cost()

	calls := g.Model.Calls()
	require.Greater(t, len(calls[len(calls)-1].Messages), 1000)
	const longerNumbers = 40
	assert.LessOrEqual(t, lateLog, earlyLog+longerNumbers)
	assert.LessOrEqual(t, lateBus, earlyBus+longerNumbers)
	t.Logf("a turn of two 200-byte messages: %d log and %d bus bytes after 10 messages, %d and %d after 1,000", earlyLog, earlyBus, lateLog, lateBus)
}
