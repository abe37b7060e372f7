package enginebus_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/internal/bus"
)

// shortTimeout is less than the ack wait, and enough for a call on a busy machine.
const shortTimeout = 2 * time.Second

func TestQ4_AWorkersDeathCostsNoCall(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]time.Duration{"the queue redelivers": patience, "the host tries again": shortTimeout} {
		t.Run(name, func(t *testing.T) {
			r, g := newRig(t), newGate()
			dying := r.serveWith(g.before(answers("dying")), enginebus.Config{DrainTimeout: time.Millisecond})
			held := r.hold(g, r.client("scripted", 1), timeout)
			r.serve(answers("survivor"))
			r.client("scripted", 2)
			dying.Cut()
			assert.Equal(t, reply{by: "survivor"}, held())
		})
	}
}

func TestQ4_TheDeathOfAllWorkersIsAMissingEngine(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]time.Duration{"well before a long deadline": patience, "at a short one": shortTimeout} {
		t.Run(name, func(t *testing.T) {
			r, g := newRig(t), newGate()
			e, cfg := g.before(answers("a")), enginebus.Config{DrainTimeout: time.Millisecond}
			workers := []process{r.serveWith(e, cfg), r.serveWith(e, cfg)}
			held, start := r.hold(g, r.client("scripted", 2), timeout), time.Now()
			for _, w := range workers {
				w.Cut()
			}
			assert.ErrorIs(t, held().err, bus.ErrMissing)
			assert.Less(t, time.Since(start), 2*pastEveryTimer)

			close(g.open)
			workers[0].Mend()
			assert.Equal(t, reply{by: "a"}, r.ask(r.client("scripted", 1), bus.Request{}))
			assert.Len(t, g.entered, 1, "the call that failed was withdrawn")
		})
	}
}

func TestAHungEngineMissesItsDeadlineOnce(t *testing.T) {
	r, g := newRig(t), newGate()
	r.serve(g.before(nil))
	assert.EqualError(t, r.hold(g, r.client("scripted", 1), shortTimeout)().err, "it missed its deadline of 2s")
	assert.Empty(t, g.entered)
}

func TestQ4_ABusOutageIsNeverAMissingEngine(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*rig) (end func()){
		"connections drop":  func(r *rig) func() { r.server.Cut(); return r.server.Mend },
		"the server stalls": func(r *rig) func() { return r.server.Freeze() },
	} {
		t.Run(name, func(t *testing.T) {
			r, g := newRig(t), newGate()
			worker := r.serve(g.before(answers("a")))
			c := r.client("scripted", 1)
			held := r.hold(g, c, shortTimeout)

			end := outage(r)
			defer end()
			thawWorker := worker.Freeze()
			defer thawWorker()
			for start := time.Now(); time.Since(start) < pastEveryTimer; {
				require.ErrorIs(t, r.ask(c, bus.Request{Timeout: 100 * time.Millisecond}).err, bus.ErrBus)
			}
			assert.ErrorIs(t, held().err, bus.ErrBus)

			close(g.open)
			end()
			require.NoError(t, r.conn.FlushWithContext(r.ctx))
			r.heartbeat("v", "1") // once this is answered the host has caught up, ahead of the worker
			thawWorker()
			assert.Equal(t, reply{by: "a"}, r.ask(c, bus.Request{}))
			assert.Same(t, c, r.host.Remote("scripted"), "the worker was never taken for gone")
		})
	}
}
