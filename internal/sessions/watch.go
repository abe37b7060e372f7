package sessions

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// Change is a frame, with the key of its session.
type Change struct {
	Key string
	events.Frame
	// Release gives back the frame's room in memory. Its receiver must call it.
	Release func()
}

// Hold waits for room in memory for a frame of that size.
type Hold func(ctx context.Context, bytes int) (release func(), _ error)

// Watch returns what follows all of a tenant's sessions from now on. That sends each
// frame until ctx ends, and passes over those of sessions that are gone or damaged by then.
func (j Journal) Watch(ctx context.Context, tenant string, hold Hold) (follow func(chan<- Change) error, err error) {
	ends := make([]uint64, len(j))
	for i, sh := range j {
		if ends[i], err = sh.Log.SubjectEnd(ctx, events.AllSubjects); err != nil {
			return nil, Unavailable(err)
		}
	}
	return func(changes chan<- Change) error {
		followers, ctx := errgroup.WithContext(ctx)
		for i, sh := range j {
			w := watcher{sh.Views, tenant, hold, changes}
			followers.Go(func() error {
				return sh.Log.FollowLazily(ctx, ends[i], func(r events.Record, body store.Body) error { return w.pass(ctx, r, body) })
			})
		}
		return Unavailable(followers.Wait())
	}, nil
}

type watcher struct {
	views   *projections.DB
	tenant  string
	hold    Hold
	changes chan<- Change
}

// pass sends a record on if it is the tenant's. It reads a large body only then, and once there is room.
func (w watcher) pass(ctx context.Context, r events.Record, body store.Body) error {
	if store.IsNote(r) {
		return nil
	}
	if err := w.views.Await(ctx, r.Seq); err != nil {
		return err
	}
	head, err := w.views.Head(r.Subject)
	if err != nil || !head.Exists() || head.Tenant != w.tenant || head.Damage != "" {
		return err
	}
	var bodyBytes int64
	if body != nil {
		if bodyBytes, err = body.Size(ctx); err != nil {
			return err
		}
	}
	release, err := w.hold(ctx, len(r.Data)+int(bodyBytes))
	if err != nil {
		return err
	}
	frame, found, err := readFrame(ctx, r, body)
	if found {
		select {
		case w.changes <- Change{head.Key, frame, release}:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	release()
	return err
}

// readFrame finds none if the large body has gone with its session.
func readFrame(ctx context.Context, r events.Record, body store.Body) (frame events.Frame, found bool, err error) {
	if body != nil {
		if r.Body, err = body.Read(ctx); err != nil || len(r.Body) == 0 {
			return frame, false, err
		}
	}
	frame, err = r.Decode()
	return frame, err == nil, err
}
