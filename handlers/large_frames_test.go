package handlers_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/store"
)

// slowBodies is a log that calls before ahead of each read of a large body, and fails with its error.
type slowBodies struct {
	*store.Log
	before func(ctx context.Context, subject string) error
}

func (l slowBodies) FollowLazily(ctx context.Context, after uint64, apply func(events.Record, store.Body) error) error {
	return l.Log.FollowLazily(ctx, after, func(r events.Record, body store.Body) error {
		if body != nil {
			body = slowBody{body, func(ctx context.Context) error { return l.before(ctx, r.Subject) }}
		}
		return apply(r, body)
	})
}

type slowBody struct {
	store.Body
	before func(context.Context) error
}

func (b slowBody) Read(ctx context.Context) ([]byte, error) {
	if err := b.before(ctx); err != nil {
		return nil, err
	}
	return b.Body.Read(ctx)
}

func withSlowBodies(t *testing.T, before func(ctx context.Context, subject string) error) *cluster {
	c := newCluster(followedOnJetStream(t, func(log *store.Log) sessions.FollowedLog { return slowBodies{log, before} }))
	t.Cleanup(c.close)
	return c
}

// commitLarge writes a frame with a large body, and then a small one. They have no keys to look up.
func (h *host) commitLarge(t *testing.T, session string) {
	for _, reply := range []string{strings.Repeat("large ", 100_000), "small"} {
		_, err := h.CommitTurn(t.Context(), turn.HostTurn{Name: named(session), Messages: []engine.Message{
			engine.NewMessage(engine.RoleUser, "q"), engine.NewMessage(engine.RoleAssistant, reply),
		}})
		require.NoError(t, err)
	}
}

func TestNoSessionWaitsForAnothersLargeFrame(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	c := withSlowBodies(t, func(ctx context.Context, subject string) error {
		if subject == named("stuck").Subject() {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	a, b := c.start(), c.start()
	a.commitLarge(t, "stuck")

	first := a.say(t, "s", "first")
	b.say(t, "s", "second")
	assert.Equal(t, first.Reply.Message, b.say(t, "s", "first").Reply.Message, "a keyed retry on another host")
	a.commitLarge(t, "also large")
	assert.Len(t, b.transcript(t, "also large"), 4)

	req := chat.API.Compose("m", "", 0, nil)
	for _, h := range []*host{a, b} {
		req.Indexes = append(req.Indexes, len(req.Messages))
		req.Messages = append(req.Messages, engine.NewMessage(engine.RoleUser, "with no id"))
		answer, err := h.Chat(t.Context(), turn.Request{Chat: req}, handlers.Client{})
		require.NoError(t, err)
		req.Indexes = append(req.Indexes, len(req.Messages))
		req.Messages = append(req.Messages, answer.Reply.Message)
	}

	head, err := a.Head(named("stuck").Subject())
	require.NoError(t, err)
	require.Zero(t, head.Version, "the large frame was to be held all that time")
	close(release)
	assert.Len(t, b.transcript(t, "stuck"), 4)
	all, err := b.Sessions(t.Context(), "", "", 9)
	require.NoError(t, err)
	assert.Len(t, all, 4, "the client with no id has one session")
}

func TestALargeBodyThatCannotBeReadIsTriedAgainAndNothingPassesItInItsSession(t *testing.T) {
	t.Parallel()
	var reads atomic.Int32
	written := make(chan struct{})
	c := withSlowBodies(t, func(ctx context.Context, _ string) error {
		if reads.Add(1) > 1 {
			return nil
		}
		select {
		case <-written:
		case <-ctx.Done():
		}
		return errLost
	})
	a, b := c.start(), c.start()
	a.commitLarge(t, "large")
	a.say(t, "s", "first")
	a.say(t, "s", "second")
	close(written)
	assert.Len(t, b.transcript(t, "large"), 4)
	assert.Len(t, b.transcript(t, "s"), 4)
}
