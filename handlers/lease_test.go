package handlers_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/projections"
)

// withMaintenance runs a test on a clock of its own, with an engine whose maintenance takes as long as the test says.
func withMaintenance(t *testing.T, test func(t *testing.T, c *cluster, takes *time.Duration, mostAtOnce *atomic.Int32)) {
	synctest.Test(t, func(t *testing.T) {
		var takes time.Duration
		var running, most atomic.Int32
		c := newCluster(sessions.InMemory())
		defer c.close()
		c.engine = newDiary(func(_ context.Context, method, _ string) error {
			if method == "maintain" {
				most.Store(max(most.Load(), running.Add(1)))
				time.Sleep(takes)
				running.Add(-1)
			}
			return nil
		})
		test(t, c, &takes, &most)
	})
}

// logged returns the session's head once all work that can go on has done so.
func (h *host) logged(t *testing.T) (head projections.Head) {
	t.Helper()
	synctest.Wait()
	require.NoError(t, h.View(t.Context(), named("s"), func(s *projections.Session) error {
		head = s.Head
		return nil
	}))
	return head
}

func TestBriefMaintenanceCostsNoWriteAndLongMaintenanceIsInTheLog(t *testing.T) {
	withMaintenance(t, func(t *testing.T, c *cluster, takes *time.Duration, _ *atomic.Int32) {
		a := c.start()
		a.say(t, "s", "one")
		before := a.logged(t)
		a.say(t, "s", "two")
		after := a.logged(t)
		assert.Equal(t, before.Version+2, after.Version)
		assert.Empty(t, after.Leases)

		*takes = time.Second
		a.say(t, "s", "three")
		time.Sleep(*takes / 10)
		assert.Len(t, a.logged(t).Leases, 1)
		time.Sleep(*takes)
		assert.Empty(t, a.logged(t).Leases)
	})
}

func TestM2AnotherHostFindsMaintenanceThatHasOnlyJustBegun(t *testing.T) {
	withMaintenance(t, func(t *testing.T, c *cluster, takes *time.Duration, mostAtOnce *atomic.Int32) {
		*takes = time.Second
		a, b := c.start(), c.start()
		a.say(t, "s", "one")
		require.Empty(t, a.logged(t).Leases)
		b.say(t, "s", "two")
		require.Len(t, b.logged(t).Leases, 1)
		time.Sleep(3 * *takes)
		assert.Empty(t, b.logged(t).Leases)
		assert.EqualValues(t, 1, mostAtOnce.Load())
	})
}
