package handlers_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/legacy"
)

// watcher is an engine that passes on the ends of sub-agents.
type watcher struct {
	*diary
	ended chan engine.SubagentEndedParams
}

func (w watcher) OnSubagentEnded(_ context.Context, p engine.SubagentEndedParams) error {
	w.ended <- p
	return nil
}

// family is a parent with one child, under a clock that can be put forward.
type family struct {
	watcher
	host    *host
	childID string
	ahead   atomic.Int64
}

func newFamily(t *testing.T, c *cluster) *family {
	f := &family{watcher: watcher{newDiary(func(context.Context, string, string) error { return nil }), make(chan engine.SubagentEndedParams, 8)}}
	c.engine = f.watcher
	c.world = func(holder string) sessions.World {
		world := sessions.RealWorld(holder)
		world.Now = func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }
		return world
	}
	f.host = c.start()
	f.host.say(t, "parent", "q")
	child, err := f.host.PrepareSubagent(t.Context(), named("parent"), handlers.Spawn{ChildKey: "child", Mode: engine.Isolated})
	require.NoError(t, err)
	_, err = f.host.StartSubagent(t.Context(), named("parent"), child.ChildID)
	require.NoError(t, err)
	f.childID = child.ChildID
	return f
}

func (f *family) pass(d time.Duration) { f.ahead.Add(int64(d)) }

func awaitRelease(t *testing.T, h *host) {
	t.Helper()
	require.Eventually(t, func() bool {
		head, err := h.LatestHead(t.Context(), named("child").Subject())
		return err == nil && !slices.ContainsFunc(head.Held, func(k events.HeldKey) bool { return k.Key != "" })
	}, time.Minute, 10*time.Millisecond)
}

func TestS7_ADeletedChildsKeyReachesTheEngineAfterACrashAndALongStop(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		f := newFamily(t, c)
		require.NoError(t, f.host.Delete(t.Context(), named("child")))
		f.host.dead.Store(true)
		f.pass(time.Hour)

		// The engine is slower to come back than the gateway is.
		c.engine = legacy.Engine{}
		early := c.start()
		require.NoError(t, early.Sweep(t.Context()))
		_, err := early.PrepareSubagent(t.Context(), named("parent"), handlers.Spawn{ChildKey: "other", Mode: engine.Isolated, TTL: time.Millisecond})
		require.NoError(t, err)
		require.Eventually(t, func() bool { // which shows that the sweeper has been round
			head, _ := early.Head(named("parent").Subject())
			return len(head.Children) == 0 && len(head.Notices) == 1
		}, time.Minute, 10*time.Millisecond)
		early.dead.Store(true)

		c.engine = f.watcher
		later := c.start()
		require.NoError(t, later.Sweep(t.Context()))
		assert.Equal(t, "child", (<-f.ended).ChildSessionKey)
		awaitRelease(t, later)
	})
}

func TestS7_ADeletedChildsKeyReachesTheEngineDuringALongStepOfItsParents(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		f := newFamily(t, c)
		require.NoError(t, f.host.Sweep(t.Context()))
		f.host.once(inModel, func() error {
			require.NoError(t, f.host.Delete(t.Context(), named("child")))
			f.pass(time.Minute)
			awaitRelease(t, f.host)
			return nil
		})
		f.host.say(t, "parent", "slow")
		assert.Equal(t, "child", (<-f.ended).ChildSessionKey)
		assert.Len(t, f.host.transcript(t, "parent"), 4)
	})
}

func TestS7_AnEngineThatStaysAwayKeepsNoKeyAndIsStillToldOfTheEnd(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		f := newFamily(t, c)
		c.engine = legacy.Engine{}
		f.host.dead.Store(true)
		without := c.start()
		require.NoError(t, without.Sweep(t.Context()))
		require.NoError(t, without.Delete(t.Context(), named("child")))
		f.pass(time.Minute)
		awaitRelease(t, without)
		without.dead.Store(true)

		c.engine = f.watcher
		require.NoError(t, c.start().Sweep(t.Context()))
		ended := <-f.ended
		assert.Equal(t, []any{"", f.childID, engine.EndDeleted}, []any{ended.ChildSessionKey, ended.ChildSessionID, ended.Reason})
	})
}

func TestASubagentWhoseKeyCannotBeReadGoesWithItsParent(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, subject := c.start(), named("parent/a").Subject()
		a.say(t, "parent", "q")
		s := a.Open(named("parent").Subject())
		defer s.Close()
		require.NoError(t, s.Record(t.Context(), sessions.Guard{}, &events.SubagentPrepared{ChildID: a.NewID(), Subject: subject, Derived: true}))
		_, _ = c.journal[0].Log.Append(t.Context(), events.Record{Subject: subject, Data: []byte("no frame")}, 0) // a log in memory reports the damage
		head, err := a.LatestHead(t.Context(), subject)
		require.NoError(t, err)
		require.NotEmpty(t, head.Damage)

		require.NoError(t, a.Delete(t.Context(), named("parent")))
		head, err = a.LatestHead(t.Context(), subject)
		require.NoError(t, err)
		assert.Empty(t, head.Damage)
		assert.NotZero(t, head.Base)
	})
}
