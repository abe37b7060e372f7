package sessions

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/store"
)

// Change is a frame, with the key of its session.
type Change struct {
	Key string
	events.Frame
}

// Watch returns what follows all of a tenant's sessions from now on. That sends each
// frame until ctx ends, and passes over those of sessions that are gone or damaged by then.
func (j Journal) Watch(ctx context.Context, tenant string) (follow func(chan<- Change) error, err error) {
	ends := make([]uint64, len(j))
	for i, sh := range j {
		if ends[i], err = sh.Log.SubjectEnd(ctx, events.AllSubjects); err != nil {
			return nil, Unavailable(err)
		}
	}
	return func(changes chan<- Change) error {
		followers, ctx := errgroup.WithContext(ctx)
		for i, sh := range j {
			followers.Go(func() error {
				return sh.Log.Follow(ctx, ends[i], func(r events.Record) error { return sh.pass(ctx, r, tenant, changes) })
			})
		}
		return Unavailable(followers.Wait())
	}, nil
}

func (sh Shard) pass(ctx context.Context, r events.Record, tenant string, changes chan<- Change) error {
	if store.IsNote(r) {
		return nil
	}
	if err := sh.Views.Await(ctx, r.Seq); err != nil {
		return err
	}
	head, err := sh.Views.Head(r.Subject)
	if err != nil || !head.Exists() || head.Tenant != tenant || head.Damage != "" {
		return err
	}
	frame, err := r.Decode()
	if err != nil {
		return err
	}
	select {
	case changes <- Change{head.Key, frame}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
