package backend

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// narrowFor is how long calls go one at a time after a server's cache has been full.
	narrowFor = 5 * time.Minute
	allPlaces = math.MaxInt32
	// bytesPerToken is low for most text, so that a call is taken to need more than it does.
	bytesPerToken  = 3
	maxReplyTokens = 4096
)

// queue admits the calls to one server: all at once, unless they share a cache. A server whose cache
// overfills fails every call in flight, even a stream that has begun and so cannot be sent again.
type queue struct {
	places      *share.Queue
	narrowUntil atomic.Pointer[time.Time]
	// sharedTokens is the size of that cache, or 0 if none is known.
	sharedTokens atomic.Int64
}

func newQueue() *queue { return &queue{places: share.NewQueue(allPlaces)} }

// narrow makes the next calls go alone.
func (q *queue) narrow() {
	until := time.Now().Add(narrowFor)
	q.narrowUntil.Store(&until)
}

// placesFor returns the share of a call with a body of that size.
func (q *queue) placesFor(bodyBytes int) int64 {
	if until := q.narrowUntil.Load(); until != nil && time.Now().Before(*until) {
		return allPlaces
	}
	shared := q.sharedTokens.Load()
	if shared == 0 {
		return 1
	}
	needed := int64(bodyBytes/bytesPerToken) + min(shared/8, maxReplyTokens)
	return allPlaces * min(needed, shared) / shared
}

// enter waits for a call's turn. The error is ctx's, or a [*wire.Failure] after the timeout.
func (q *queue) enter(ctx context.Context, call wire.Call, timeout time.Duration) (leave func(), _ error) {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if leave, err := q.places.Enter(bounded, call.Tenant, q.placesFor(len(call.Body))); err == nil {
		return leave, nil
	}
	failure := wire.Failf(wire.KindUnreachable, "the upstream's calls share its cache, and those before this one took over %s", timeout)
	failure.Status = http.StatusGatewayTimeout
	return nil, cmp.Or(ctx.Err(), error(failure))
}
