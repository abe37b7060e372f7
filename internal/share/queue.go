package share

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Queue hands out a fixed number of places, to each waiting tenant in turn. However many
// calls one tenant has waiting, only one of them is ahead of another tenant's first.
type Queue struct {
	places *semaphore.Weighted
	mu     sync.Mutex
	lines  map[string]*line
}

// line holds one tenant's calls. Only the one that holds front waits for places.
type line struct {
	front  *semaphore.Weighted
	length int
}

// NewQueue returns a queue with that many places.
func NewQueue(places int64) *Queue {
	return &Queue{places: semaphore.NewWeighted(places), lines: map[string]*line{}}
}

// Enter waits for places, which leave gives back. The error is ctx's.
func (q *Queue) Enter(ctx context.Context, tenant string, places int64) (leave func(), _ error) {
	leave = func() { q.places.Release(places) }
	if q.places.TryAcquire(places) { // which fails if any call waits
		return leave, nil
	}
	own := q.join(tenant)
	defer q.quit(tenant, own)
	if err := own.front.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer own.front.Release(1)
	if err := q.places.Acquire(ctx, places); err != nil {
		return nil, err
	}
	return leave, nil
}

func (q *Queue) join(tenant string) *line {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines[tenant] == nil {
		q.lines[tenant] = &line{front: semaphore.NewWeighted(1)}
	}
	q.lines[tenant].length++
	return q.lines[tenant]
}

func (q *Queue) quit(tenant string, own *line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	own.length--
	if own.length == 0 {
		delete(q.lines, tenant)
	}
}
