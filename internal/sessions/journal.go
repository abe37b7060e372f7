package sessions

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// syncTimeout bounds the wait for the projections to reach the log's end.
const syncTimeout = 30 * time.Second

// Log is one stream of records. [store.Log] is the one on JetStream, and describes the methods.
type Log interface {
	Append(ctx context.Context, r events.Record, after uint64) (uint64, error)
	Replace(ctx context.Context, r events.Record, after uint64) (uint64, error)
	SubjectEnd(ctx context.Context, subject string) (uint64, error)
	Lost(ctx context.Context, subject string, seq uint64) (bool, error)
	FollowLazily(ctx context.Context, after uint64, apply func(events.Record, store.Body) error) error
}

// Freeing marks the writes under ctx as those of a deletion, which a full disk does not refuse.
func Freeing(ctx context.Context) context.Context { return store.Freeing(ctx) }

// Shard is a log with its projections, which may lag it.
type Shard struct {
	Log   Log
	Views *projections.DB
}

// Journal holds every session, each in one of its shards.
type Journal []Shard

func (j Journal) shard(subject string) Shard { return j[store.ShardOf(subject, len(j))] }

// Head returns a session's head as the projections have it now.
func (j Journal) Head(subject string) (projections.Head, error) {
	head, err := j.shard(subject).Views.Head(subject)
	return head, Unavailable(err)
}

// LatestHead returns it as of every acknowledged write.
func (j Journal) LatestHead(ctx context.Context, subject string) (projections.Head, error) {
	if err := j.shard(subject).catchUp(ctx, subject); err != nil {
		return projections.Head{}, err
	}
	return j.Head(subject)
}

// CatchUp returns once the projections have every acknowledged write.
func (j Journal) CatchUp(ctx context.Context) error {
	return j.Seek(ctx, func() (bool, error) { return false, nil })
}

// Seek calls look, which searches the projections, once they have every acknowledged write but those
// behind a large frame. Only if that finds nothing does it wait for these too, and call look again.
func (j Journal) Seek(ctx context.Context, look func() (found bool, _ error)) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	ends, whole := make([]uint64, len(j)), true
	for i, sh := range j {
		var err error
		if ends[i], err = sh.Log.SubjectEnd(ctx, events.AllSubjects); err == nil {
			err = sh.Views.AwaitUnheld(ctx, ends[i])
		}
		if err != nil {
			return Unavailable(err)
		}
		whole = whole && sh.Views.Applied() >= ends[i]
	}
	if found, err := look(); found || whole || err != nil {
		return err
	}
	for i, sh := range j {
		if err := sh.Views.Await(ctx, ends[i]); err != nil {
			return Unavailable(err)
		}
	}
	_, err := look()
	return err
}

// Marked returns the sessions that have had a mark of [events.Marks].
func (j Journal) Marked(mark string) ([]projections.Head, error) {
	return j.gather(func(views *projections.DB) ([]projections.Head, error) { return views.Marked(mark) })
}

// Sessions returns up to limit of a tenant's sessions, oldest first, from the one
// after the session with the id after.
func (j Journal) Sessions(ctx context.Context, tenant, after string, limit int) ([]projections.Head, error) {
	if err := j.CatchUp(ctx); err != nil {
		return nil, err
	}
	heads, err := j.gather(func(views *projections.DB) ([]projections.Head, error) { return views.ListTenant(tenant, after, limit) })
	slices.SortFunc(heads, func(a, b projections.Head) int { return strings.Compare(a.ID, b.ID) })
	return heads[:min(limit, len(heads))], err
}

func (j Journal) gather(list func(*projections.DB) ([]projections.Head, error)) (heads []projections.Head, _ error) {
	for _, sh := range j {
		some, err := list(sh.Views)
		if err != nil {
			return nil, Unavailable(err)
		}
		heads = append(heads, some...)
	}
	return heads, nil
}

// Knows reports whether a session has that id, as of every acknowledged write.
func (j Journal) Knows(ctx context.Context, id string) (known bool, _ error) {
	err := j.Seek(ctx, func() (_ bool, err error) {
		for i := 0; i < len(j) && !known && err == nil; i++ {
			known, err = j[i].Views.Knows(id)
		}
		return known, Unavailable(err)
	})
	return known, err
}

// loader reads whole sessions, as of every acknowledged write.
func (j Journal) loader(ctx context.Context) projections.Loader {
	return func(subject string) (*projections.DB, error) {
		sh := j.shard(subject)
		return sh.Views, sh.catchUp(ctx, subject)
	}
}

// catchUp returns once the projections have every acknowledged write to the subject.
func (sh Shard) catchUp(ctx context.Context, subject string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	end, err := sh.Log.SubjectEnd(ctx, subject)
	if err == nil {
		err = sh.Views.AwaitOf(ctx, subject, end)
	}
	return Unavailable(err)
}

// await returns once a session's head, as the projections have it, is as wanted.
func (sh Shard) await(ctx context.Context, subject string, wanted func(*projections.Head) bool) error {
	for {
		advanced := sh.Views.Advanced()
		if head, err := sh.Views.Head(subject); err != nil || wanted(&head) {
			return Unavailable(err)
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
