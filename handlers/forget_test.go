package handlers_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/projections"
)

func TestAnotherHostsDeletionTakesASessionOutOfMemory(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		served, other, subject := c.start(), c.start(), named("s").Subject()
		inMemory := func() (exists bool) {
			s := served.Open(subject)
			defer s.Close()
			s.Read(func(state *projections.Session) { exists = state.Exists() })
			return exists
		}
		awaitGone := func() { // the calls that follow a turn may still have it open
			require.Eventually(t, func() bool { return !inMemory() }, time.Minute, time.Millisecond)
		}
		deleteElsewhere := func() (seq uint64) {
			require.NoError(t, other.Delete(t.Context(), named("s")))
			head, err := other.LatestHead(t.Context(), subject)
			require.NoError(t, err)
			return head.Seq
		}

		served.say(t, "s", "first")
		require.True(t, inMemory())
		first := deleteElsewhere()
		served.Forget(subject, first)
		awaitGone()

		served.say(t, "s", "second")
		served.Forget(subject, first)
		require.True(t, inMemory(), "word of a deletion may come after its key is in use again")

		reader := served.Open(subject)
		served.Forget(subject, deleteElsewhere())
		reader.Close()
		awaitGone()
	})
}
