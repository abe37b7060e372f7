package conformance

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/internal/bus"
)

// sessionLog is what a host knows of a session.
type sessionLog struct {
	mu sync.Mutex
	// path is the current branch. Its entries are never changed in place.
	path []engine.Entry
	// summary stands for the entries before path[kept], if there are any.
	summary engine.Entry
	kept    int
	// generation counts branches and rewrites, and compactions counts summaries.
	generation, compactions int
	// claimed holds the advancement keys that the engine has claimed.
	claimed sync.Map
}

// newEntry gives m a place in a transcript.
func newEntry(m engine.Message) engine.Entry {
	e := tokens.Entry(m)
	e.ID = rand.Text()
	return e
}

// accept appends a turn, and returns the places of its first and last entry.
func (l *sessionLog) accept(turn []engine.Entry) (admission, terminal engine.Anchor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	anchor := func(i int) engine.Anchor {
		a := engine.Anchor{EntryID: l.path[i].ID, Position: i}
		if i > 0 {
			a.ParentID = l.path[i-1].ID
		}
		return a
	}
	l.path = append(l.path, turn...)
	return anchor(len(l.path) - len(turn)), anchor(len(l.path) - 1)
}

func (l *sessionLog) entries() []engine.Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.path)
}

// branch abandons all but the first length entries, and a summary that covers more.
func (l *sessionLog) branch(length int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.path = slices.Clone(l.path[:length])
	if l.generation++; l.kept > length {
		l.kept = 0
	}
}

// context returns what assemble and afterTurn get as their messages.
func (l *sessionLog) context() *bus.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &bus.Context{ID: fmt.Sprint(l.generation, ".", l.compactions), Fresh: entriesPerTurn}
	if l.kept > 0 {
		c.Entries = append(c.Entries, l.summary)
	}
	c.Entries = append(c.Entries, l.path[l.kept:]...)
	return c
}

// record puts a summary in place of the entries before its first kept one.
func (l *sessionLog) record(c engine.Compaction) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := len(l.path)
	if c.FirstKeptEntryID != "" {
		kept = l.index(c.FirstKeptEntryID)
	}
	switch {
	case kept < 0:
		return fmt.Errorf("compact gave the firstKeptEntryId %.80q, which is not on the current branch. "+
			"Give the id of an entry from the transcript, or none if the summary covers them all", c.FirstKeptEntryID)
	case kept < len(l.path) && l.path[kept].Role == engine.RoleToolResult:
		return fmt.Errorf("compact split a tool pair: its firstKeptEntryId is the result of tool call %q. %s", l.path[kept].ToolCallID, cutAdvice)
	}
	l.summary, l.kept = newEntry(engine.NewMessage(engine.RoleCompactionSummary, c.Summary)), kept
	l.compactions++
	return nil
}

// index is -1 for an id that is not on the path. The caller holds mu.
func (l *sessionLog) index(id string) int {
	return slices.IndexFunc(l.path, func(e engine.Entry) bool { return e.ID == id })
}

// sendable returns the entries that a model would be sent.
func sendable(entries []engine.Entry) []engine.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e engine.Entry) bool { return !transcript.Sendable(e.Message) })
}
