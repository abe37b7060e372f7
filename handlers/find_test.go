package handlers_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// begin sends a conversation's first request, which names no session. All have one idempotency key.
func (h *host) begin(question string) (*handlers.Answer, error) {
	req := chat.API.Compose("m", "", 0, nil)
	req.Messages, req.Indexes = []engine.Message{engine.NewMessage(engine.RoleUser, question)}, []int{0}
	return h.Chat(context.Background(), turn.Request{Chat: req, Key: "1", History: turn.HistoryFull}, handlers.Client{})
}

func (h *host) begun(t *testing.T, question string) *handlers.Answer {
	t.Helper()
	a, err := h.begin(question)
	require.NoError(t, err)
	return a
}

func TestConversationsThatShareAnIdempotencyKeyEachFindTheirOwnSession(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b, keys := c.start(), c.start(), map[string]string{}
		for i := range 11 {
			first := a.begun(t, fmt.Sprint("q", i))
			require.NotContains(t, keys, first.SessionKey)
			keys[first.SessionKey] = fmt.Sprint("q", i)
		}
		for key, question := range keys {
			retry := b.begun(t, question)
			assert.True(t, retry.Replayed)
			assert.Equal(t, key, retry.SessionKey)
		}
	})
}

func TestFirstRequestsThatRaceUnderOneIdempotencyKeyMeetOnlyIfTheyAreTheSame(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		for mine, theirs := range map[string]string{"same": "same", "one": "another"} {
			var winner *handlers.Answer
			a.once(beforeAppend, func() error {
				winner = b.begun(t, theirs)
				return nil
			})
			loser := a.begun(t, mine)
			assert.Equal(t, mine == theirs, loser.SessionKey == winner.SessionKey)
			assert.Equal(t, mine == theirs, loser.Replayed)
			assert.Equal(t, mine, a.transcript(t, loser.SessionKey)[0])
		}
	})
}

func TestAFirstRequestsRetryFindsItsSessionAfterACrash(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		a.once(inModel, func() error {
			a.dead.Store(true)
			return errLost
		})
		lost, err := a.begin("q")
		require.Error(t, err)
		b.begun(t, "another conversation")
		assert.Equal(t, lost.SessionKey, b.begun(t, "q").SessionKey)
	})
}

func TestADeletedConversationsIdempotencyKeyIsRefusedWhileItMayBeARetry(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		deleted := a.begun(t, "q").SessionKey
		require.NoError(t, a.Delete(t.Context(), named(deleted)))
		_, err := a.begin("q")
		require.ErrorContains(t, err, "has since been deleted")

		c.world = func(holder string) sessions.World {
			world := sessions.RealWorld(holder)
			world.Now = func() time.Time { return time.Now().Add(time.Hour) }
			return world
		}
		later := c.start()
		second := later.begun(t, "another").SessionKey
		assert.NotEqual(t, deleted, second)
		require.NoError(t, later.Delete(t.Context(), named(second)))
		later.begun(t, "a third, from a client that is now known to reuse the key")
	})
}

func TestAFirstRequestPassesOverDeletedConversationsThatItsProjectionsLack(t *testing.T) {
	onBothJournals(t, func(t *testing.T, c *cluster) {
		a := c.start()
		b, lag := c.startLagging(t)
		lag.Lock()
		b.once(beforeRead, func() error {
			lag.Unlock()
			return nil
		})
		keys := []string{a.begun(t, "one").SessionKey, a.begun(t, "two").SessionKey}
		for _, key := range keys {
			require.NoError(t, a.Delete(t.Context(), named(key)))
		}
		assert.NotContains(t, keys, b.begun(t, "three").SessionKey)
	})
}
