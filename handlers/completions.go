package handlers

import (
	"maps"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/internal/registry"
)

// An engine whose completion fails may cut text short in place of a summary, and still answer every
// call. So the host counts those failures itself, and reports a streak of them while it is recent.
const (
	reportedStreak = 3
	reportedFor    = time.Hour
)

// FailedCompletions is an engine's streak of them.
type FailedCompletions struct {
	Count int
	// Cause and At are the latest one's.
	Cause string
	At    time.Time
}

type completionStreaks struct {
	mu       sync.Mutex
	byEngine map[string]FailedCompletions
}

func (c *completionStreaks) note(engineID string, err error, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.byEngine, engineID)
		return
	}
	if c.byEngine == nil {
		c.byEngine = map[string]FailedCompletions{}
	}
	c.byEngine[engineID] = FailedCompletions{c.byEngine[engineID].Count + 1, registry.Brief(err), now}
}

// FailingCompletions returns, by their ids, the engines whose calls to a model keep failing on this gateway.
func (p *Pipeline) FailingCompletions() map[string]FailedCompletions {
	p.completions.mu.Lock()
	defer p.completions.mu.Unlock()
	failing := maps.Clone(p.completions.byEngine)
	maps.DeleteFunc(failing, func(_ string, f FailedCompletions) bool {
		return f.Count < reportedStreak || p.Now().Sub(f.At) > reportedFor
	})
	return failing
}
