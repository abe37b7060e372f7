package sessions

import (
	"context"
	"sync"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// InMemory returns an empty journal that keeps nothing on disk. Its projections never lag.
func InMemory() Journal {
	views := projections.InMemory()
	return Journal{{Log: &memoryLog{views: views, ends: map[string]uint64{}}, Views: views}}
}

type memoryLog struct {
	views *projections.DB

	mu      sync.Mutex
	records []events.Record
	ends    map[string]uint64
}

func (l *memoryLog) Append(_ context.Context, r events.Record, after uint64) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends[r.Subject] != after {
		return 0, store.ErrConflict
	}
	r.Seq = uint64(len(l.records)) + 1
	l.records = append(l.records, r)
	l.ends[r.Subject], l.ends[events.AllSubjects] = r.Seq, r.Seq
	return r.Seq, l.views.Apply(r)
}

// Replace keeps the earlier records, which readers pass over for the tombstone.
func (l *memoryLog) Replace(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	return l.Append(ctx, r, after)
}

func (l *memoryLog) SubjectEnd(_ context.Context, subject string) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[subject], nil
}

func (l *memoryLog) FollowLazily(ctx context.Context, after uint64, apply func(events.Record, store.Body) error) error {
	for ; ; after++ {
		if err := l.views.Await(ctx, after+1); err != nil {
			return err
		}
		l.mu.Lock()
		next := l.records[after]
		l.mu.Unlock()
		if err := apply(next, nil); err != nil {
			return err
		}
	}
}

func (*memoryLog) Lost(context.Context, string, uint64) (bool, error) { return false, nil }
