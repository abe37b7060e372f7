package sessions

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/store"
)

const (
	// Past maxHeld records in all lanes, the follower waits.
	maxHeld = 256
	// maxLaneBytes bounds the large bodies that are being applied. None counts for more than
	// half of it, so one body never keeps another waiting.
	maxLaneBytes = 128 << 20
)

// lanes applies large frames beside the follower, since one takes seconds to fetch and decode.
// Such a frame opens a lane for its session, and the session's next records follow it there.
type lanes struct {
	follower    Follower
	running     *errgroup.Group
	held, bytes *semaphore.Weighted

	mu sync.Mutex
	// last has, for each session with a lane, a channel that is closed when its last record has been applied.
	last map[string]chan struct{}
}

// follow applies the log from where the projections are, until a record fails or ctx ends.
func (f Follower) follow(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	l := &lanes{
		follower: f, running: running, last: map[string]chan struct{}{},
		held: semaphore.NewWeighted(maxHeld), bytes: semaphore.NewWeighted(maxLaneBytes),
	}
	running.Go(func() error {
		return f.Log.FollowLazily(ctx, f.Views.Applied(), func(r events.Record, body store.Body) error {
			if store.IsNote(r) {
				return f.outlastRestore(ctx, r.Seq)
			}
			return l.take(ctx, r, body)
		})
	})
	return running.Wait()
}

func (l *lanes) take(ctx context.Context, r events.Record, body store.Body) error {
	l.mu.Lock()
	before := l.last[r.Subject]
	l.mu.Unlock()
	if before == nil && body == nil {
		return l.follower.apply(ctx, r)
	}
	if err := l.held.Acquire(ctx, 1); err != nil {
		return err
	}
	l.follower.Views.Hold(r.Subject, r.Seq)
	applied := make(chan struct{})
	l.mu.Lock()
	l.last[r.Subject] = applied
	l.mu.Unlock()
	l.running.Go(func() error {
		if err := l.applyAfter(ctx, before, r, body); err != nil {
			return err // which ends every lane, so no record passes this one
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.last[r.Subject] == applied {
			delete(l.last, r.Subject)
		}
		close(applied)
		l.held.Release(1)
		return nil
	})
	return nil
}

func (l *lanes) applyAfter(ctx context.Context, before <-chan struct{}, r events.Record, body store.Body) error {
	if before != nil {
		select {
		case <-before:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if body != nil {
		size, err := body.Size(ctx)
		if err != nil {
			return err
		}
		size = min(size, maxLaneBytes/2)
		if err := l.bytes.Acquire(ctx, size); err != nil {
			return err
		}
		defer l.bytes.Release(size)
		if r.Body, err = body.Read(ctx); err != nil {
			return err
		}
	}
	return l.follower.apply(ctx, r)
}
