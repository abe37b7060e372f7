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

	source registry.Source
}

type completionStreaks struct {
	mu       sync.Mutex
	byEngine map[string]FailedCompletions
}

func (c *completionStreaks) note(engineID string, err error, now time.Time, source registry.Source) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		delete(c.byEngine, engineID)
		return
	}
	if c.byEngine == nil {
		c.byEngine = map[string]FailedCompletions{}
	}
	c.byEngine[engineID] = FailedCompletions{c.byEngine[engineID].Count + 1, registry.Brief(err), now, source}
}

func (c *completionStreaks) eraseCauses(isDeleted func(registry.Source) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, streak := range c.byEngine {
		if streak.source != (registry.Source{}) && isDeleted(streak.source) {
			c.byEngine[id] = FailedCompletions{Count: streak.Count, Cause: registry.ErasedCause, At: streak.At}
		}
	}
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
