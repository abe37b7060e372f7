package turn

import (
	"time"

	"github.com/turnpipe/turnpipe/internal/provider"
)

// MaxRetries bounds how often a model is asked again for one reply, whatever its reasons.
const MaxRetries = 5

const (
	maxWaits  = 3
	firstWait = 250 * time.Millisecond
)

// Backoff spaces out the calls for one reply. Its zero value is ready.
type Backoff struct {
	waits  int
	waited time.Duration
}

// Next returns how long to wait after a failure. It reports false if waiting cannot help,
// or would take the waits together beyond limit.
func (b *Backoff) Next(failure *provider.Error, limit time.Duration) (time.Duration, bool) {
	wait := failure.Wait
	// An upstream that has once named too short a wait is not believed again.
	if wait == 0 || b.waits > 0 {
		wait = max(wait, firstWait<<b.waits)
	}
	if !failure.Cause.Passing() || b.waits == maxWaits || b.waited+wait > limit {
		return 0, false
	}
	b.waits, b.waited = b.waits+1, b.waited+wait
	return wait, true
}
