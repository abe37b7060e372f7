package backend

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// narrowFor is how long calls go one at a time after a server's cache has been full.
	narrowFor = 5 * time.Minute
	allPlaces = math.MaxInt32
)

// queue admits the calls to one server: all at once, until that has overfilled a cache which they
// share. Such a server fails every call in flight, so calls that only waited would meet again.
type queue struct {
	places      *semaphore.Weighted
	narrowUntil atomic.Pointer[time.Time]
}

func newQueue() *queue { return &queue{places: semaphore.NewWeighted(allPlaces)} }

// narrow makes the next calls go alone, in the order that they come.
func (q *queue) narrow() {
	until := time.Now().Add(narrowFor)
	q.narrowUntil.Store(&until)
}

// enter waits for a call's turn. The error is ctx's, or a [*wire.Failure] after the timeout.
func (q *queue) enter(ctx context.Context, timeout time.Duration) (leave func(), _ error) {
	places := int64(1)
	if until := q.narrowUntil.Load(); until != nil && time.Now().Before(*until) {
		places = allPlaces
	}
	leave = func() { q.places.Release(places) }
	if q.places.TryAcquire(places) {
		return leave, nil
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if q.places.Acquire(bounded, places) == nil {
		return leave, nil
	}
	failure := wire.Failf(wire.KindUnreachable, "the upstream has room for one call at a time, and those before this one took over %s", timeout)
	failure.Status = http.StatusGatewayTimeout
	return nil, cmp.Or(ctx.Err(), error(failure))
}
