package enginebus_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

func TestServeRegistersAndServes(t *testing.T) {
	r := newRig(t)
	info := engine.Info{ID: "mine", Name: "Mine", Version: "2", AcceptedHostParams: []engine.HostParam{}}
	worker := r.serve(struct{ engine.Engine }{declared{answers("a"), info}})
	r.host.AwaitRemote(r.ctx, "mine")
	c := r.host.Remote("mine")
	require.NoError(t, c.Problem())
	assert.Equal(t, info, c.Info(), "an empty list of host fields is not an absent one")
	assert.Equal(t, engine.SlotContextEngine, c.Slot())
	assert.False(t, c.Has(protocol.Maintain))
	assert.Equal(t, []string{"mine"}, r.host.RemoteIDs())
	assert.Equal(t, reply{by: "a"}, r.ask(c, bus.Request{}))

	worker.interrupt()
	require.NoError(t, worker.wait())
	assert.ErrorIs(t, r.ask(r.client("mine", 0), bus.Request{}).err, bus.ErrMissing)

	r.serve(declared{answers("b"), info})
	again := r.client("mine", 1)
	assert.Greater(t, again.Registration(), c.Registration())
	assert.Equal(t, reply{by: "b"}, r.ask(again, bus.Request{}))
}

func TestServeMemory(t *testing.T) {
	r := newRig(t)
	r.spawn(enginebus.Config{}, func(ctx context.Context, cfg enginebus.Config) error {
		return enginebus.ServeMemory(ctx, scripted(func(_ context.Context, q any) (any, error) {
			return engine.MemoryResult{Hits: []engine.MemoryHit{{Text: q.(engine.MemoryQuery).Query}}}, nil
		}), cfg)
	})
	c := r.client("scripted", 1)
	assert.Equal(t, engine.SlotMemory, c.Slot())
	var result engine.MemoryResult
	require.NoError(t, c.Call(r.ctx, bus.Request{Method: protocol.Search, Params: engine.MemoryQuery{Query: "tea"}}, &result))
	assert.Equal(t, []engine.MemoryHit{{Text: "tea"}}, result.Hits)
}

func TestServeWaitsForABusAndThenForAHost(t *testing.T) {
	r := newBus(t)
	r.server.Cut()
	failed := make(chan error, 1024)
	r.serveWith(answers("a"), enginebus.Config{Options: []nats.Option{
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { failed <- err }),
	}})
	require.Error(t, <-failed)
	beats, err := r.conn.SubscribeSync("pipeline.worker.scripted")
	require.NoError(t, err)
	r.server.Mend()
	_, err = beats.NextMsgWithContext(r.ctx)
	require.NoError(t, err)

	r.withHost(bus.HostConfig{})
	assert.Equal(t, reply{by: "a"}, r.ask(r.client("scripted", 1), bus.Request{}))
}

func TestAWorkerFindsANewHostOnARestartedServer(t *testing.T) {
	r := newRig(t)
	r.serve(answers("a"))
	require.NoError(t, r.ask(r.client("scripted", 1), bus.Request{}).err)

	require.NoError(t, r.host.Close())
	r.server.Restart()
	r.withHost(bus.HostConfig{})
	assert.Equal(t, reply{by: "a"}, r.ask(r.client("scripted", 1), bus.Request{}))
}

func TestAHostOpensItsQueuesAgainOnARestartedServer(t *testing.T) {
	r := newRig(t)
	r.serve(answers("remote"))
	remote := r.client("scripted", 1)
	local, err := r.host.Run(r.ctx, answers("local"))
	require.NoError(t, err)

	r.server.Restart()
	for name, c := range map[string]*bus.Client{"remote": remote, "local": local} {
		r.until(func() bool {
			got := r.ask(c, bus.Request{Timeout: 5 * time.Second})
			return got.by == name || !assert.ErrorIs(t, got.err, bus.ErrBus)
		})
	}
}

func TestWorkersShareAQueue(t *testing.T) {
	r := newRig(t)
	var runs atomic.Int64
	for _, name := range []string{"a", "b", "c"} {
		r.serve(scripted(func(ctx context.Context, p any) (any, error) {
			runs.Add(1)
			return answers(name)(ctx, p)
		}))
	}
	c, served, calls := r.client("scripted", 3), map[string]bool{}, 0
	for ; len(served) < 3; calls++ {
		got := r.ask(c, bus.Request{})
		require.NoError(t, got.err)
		served[got.by] = true
	}
	assert.EqualValues(t, calls, runs.Load())
}

func TestACallLongerThanTheAckWaitRunsOnce(t *testing.T) {
	r, g := newRig(t), newGate()
	r.serve(g.before(answers("a")))
	held := r.hold(g, r.client("scripted", 1), 0)
	time.AfterFunc(pastEveryTimer, func() { close(g.open) })
	assert.Equal(t, reply{by: "a"}, held())
	assert.Empty(t, g.entered)
}

func TestADrainFinishesItsCallsTakesNoMoreAndThenDisposes(t *testing.T) {
	r, g := newRig(t), newGate()
	e := disposable{g.before(answers("leaving")), make(chan struct{})}
	worker := r.serve(e)
	c := r.client("scripted", 1)
	held := r.hold(g, c, 0)

	worker.interrupt()
	assert.ErrorIs(t, r.ask(r.client("scripted", 0), bus.Request{}).err, bus.ErrMissing)
	r.serve(struct{ engine.Engine }{answers("staying")})
	r.client("scripted", 1)
	for range 10 {
		assert.Equal(t, reply{by: "staying"}, r.ask(c, bus.Request{}))
	}
	assert.False(t, e.isDisposed())

	close(g.open)
	assert.Equal(t, reply{by: "leaving"}, held())
	require.NoError(t, worker.wait())
	assert.True(t, e.isDisposed())
}

func TestTheLastWorkerMayDrainForLong(t *testing.T) {
	r, g := newRig(t), newGate()
	worker := r.serve(g.before(answers("a")))
	held := r.hold(g, r.client("scripted", 1), 0)
	worker.interrupt()
	time.AfterFunc(pastEveryTimer, func() { close(g.open) })
	assert.Equal(t, reply{by: "a"}, held())
}

func TestADrainThatRunsOutOfTimeHandsItsCallsBack(t *testing.T) {
	r, g := newRig(t), newGate()
	worker := r.serveWith(g.before(answers("leaving")), enginebus.Config{DrainTimeout: time.Millisecond})
	held := r.hold(g, r.client("scripted", 1), 0)
	r.serve(answers("staying"))
	r.client("scripted", 2)
	worker.interrupt()
	assert.Equal(t, reply{by: "staying"}, held())
	assert.NoError(t, worker.wait())
}

func TestAnIdleWorkerStopsAtOnceWithoutItsBus(t *testing.T) {
	r, lost := newRig(t), make(chan error, 4)
	worker := r.serveWith(answers("a"), enginebus.Config{Options: []nats.Option{
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { lost <- err }),
	}})
	require.NoError(t, r.ask(r.client("scripted", 1), bus.Request{}).err)
	worker.Cut()
	require.Error(t, <-lost)
	start := time.Now()
	worker.interrupt()
	assert.NoError(t, worker.wait())
	assert.Less(t, time.Since(start), pastEveryTimer)
}

func TestALeaseKeepsARuntimePastItsCallAndNoLonger(t *testing.T) {
	r, lent := newRig(t), make(chan engine.Runtime, 1)
	r.serve(scripted(func(_ context.Context, p any) (any, error) {
		lent <- p.(engine.CompactParams).Runtime
		if p.(engine.CompactParams).Force {
			return nil, assert.AnError
		}
		return nil, nil
	}))
	c, g := r.client("scripted", 1), newGate()
	lease, release := context.WithCancel(r.ctx)
	defer release()
	runtime := scripted(func(ctx context.Context, request any) (any, error) {
		if _, slow := request.(engine.CompleteRequest); slow {
			return g.before(nil)(ctx, request)
		}
		return engine.Page{Cursor: "next"}, nil
	})
	read := func(rt engine.Runtime) error {
		_, err := rt.ReadTranscript(r.ctx, engine.ReadRequest{})
		return err
	}

	require.Error(t, r.ask(c, bus.Request{Params: engine.CompactParams{Force: true}, Runtime: runtime, Lease: lease}).err)
	assert.ErrorIs(t, read(<-lent), engine.ErrLeaseEnded, "a call that fails keeps no lease")

	require.NoError(t, r.ask(c, bus.Request{Runtime: runtime, Lease: lease, Timeout: patience}).err)
	kept := <-lent
	require.NoError(t, read(kept))
	completing := background(func() error {
		_, err := kept.Complete(r.ctx, engine.CompleteRequest{})
		return err
	})
	<-g.entered
	release()
	assert.ErrorIs(t, read(kept), engine.ErrLeaseEnded)
	assert.ErrorIs(t, completing(), engine.ErrLeaseEnded, "the release ends a request that is running")
}

func TestDeliverTwiceRepeatsTheCallAndKeepsTheFirstResult(t *testing.T) {
	r, ids := newBus(t).withHost(bus.HostConfig{DeliverTwice: true}), make(chan string, 4)
	r.serve(scripted(func(ctx context.Context, p any) (any, error) {
		if ids <- p.(engine.CompactParams).CallID; len(ids) == 1 {
			return answers("first")(ctx, p)
		}
		return answers("second")(ctx, p)
	}))
	assert.Equal(t, reply{by: "first"}, r.ask(r.client("scripted", 1), bus.Request{}))
	require.Len(t, ids, 2)
	assert.Equal(t, <-ids, <-ids)
}
