package enginebus_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// holder keeps each compaction that has instructions until it is released.
type holder struct {
	passThrough
	heldBytes atomic.Int64
	release   chan struct{}
}

func (h *holder) Compact(_ context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	if p.CustomInstructions != "" {
		h.heldBytes.Add(int64(len(p.CustomInstructions)))
		<-h.release
	}
	return engine.CompactResult{OK: true}, nil
}

// holdCalls returns a built-in engine that is in the middle of so many calls of that size.
func (r *rig) holdCalls(calls, size int) *bus.Client {
	e := &holder{release: make(chan struct{})}
	client, err := r.host.Run(r.ctx, e)
	require.NoError(r.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	var running sync.WaitGroup
	r.t.Cleanup(func() {
		close(e.release)
		running.Wait()
		cancel()
	})
	req := bus.Request{Method: protocol.Compact, Params: engine.CompactParams{CustomInstructions: strings.Repeat("x", size)}}
	for range calls {
		running.Go(func() { assert.NoError(r.t, client.Call(ctx, req, new(engine.CompactResult))) })
	}
	r.until(func() bool { return e.heldBytes.Load() >= int64(calls*size) })
	return client
}

func TestThousandsOfSlowCallsDoNotHoldUpABuiltInEngine(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes thousands of calls")
	}
	r := newBusAlone(t).withHost(bus.HostConfig{})
	assert.NoError(t, r.ask(r.holdCalls(8200, 1), bus.Request{Params: engine.CompactParams{}}).err)
}

func TestLargeSlowCallsTakeABoundedPartOfTheQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 40 MB")
	}
	r := newBusAlone(t).withHost(bus.HostConfig{})
	r.holdCalls(160, 250_000)
	js, err := jetstream.New(r.conn)
	require.NoError(t, err)
	queue, err := js.Stream(r.ctx, protocol.StreamName)
	require.NoError(t, err)
	assert.Less(t, queue.CachedInfo().State.Bytes, uint64(33<<20))
}
