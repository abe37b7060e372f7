package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// stubTokens is enough to say what a message was.
const stubTokens = 64

const omittedSteps = "[Earlier tool steps of this turn were left out here to fit the context window.]"

// openTurn is the current turn as prompts show it. What it has cut stays cut, and
// each cut makes room for some rounds to come, so that most prompts of a tool
// loop extend the one before and the provider's cache stays warm.
type openTurn struct {
	// entries are whole, and shown[i] is entries[i], an excerpt, or nil if left out.
	entries []engine.Entry
	shown   []*engine.Entry
	// unlogged holds the indexes of the cuts that the log does not have yet.
	unlogged []int
	// lent is how many of the first entries the engine shapes.
	lent int
}

func newOpenTurn(s *projections.Session, entries []engine.Entry) *openTurn {
	t := &openTurn{entries: entries}
	for i := range t.entries {
		shown := &t.entries[i]
		if hash, cut := s.Open.Pruned[shown.ID]; cut && hash == "" {
			shown = nil
		} else if cut {
			shown = &s.Literal(hash).Entry
		}
		t.shown = append(t.shown, shown)
	}
	return t
}

// messages returns what is shown after the lent entries, not yet repaired.
func (t *openTurn) messages() (messages []engine.Entry) {
	marked := false
	for _, e := range t.shown[t.lent:] {
		if e != nil {
			messages = append(messages, *e)
		} else if !marked {
			messages, marked = append(messages, tokens.Entry(engine.NewMessage(engine.RoleAssistant, omittedSteps))), true
		}
	}
	return messages
}

// request returns the index of the last user message, or -1.
func (t *openTurn) request() int {
	for i := range slices.Backward(t.entries) {
		if isUser(t.entries[i].Message) {
			return i
		}
	}
	return -1
}

// size counts the turn as it will be sent, with only the user's of the lent entries.
func (t *openTurn) size() int {
	repaired, _ := transcript.Repair(t.messages(), tokens.Message)
	return t.sizeOf(0, t.lent) + engine.TotalTokens(repaired)
}

// usersSize counts the user's own messages, which are never cut.
func (t *openTurn) usersSize() (size int) {
	for _, e := range t.shown {
		if e != nil && isUser(e.Message) {
			size += e.Tokens
		}
	}
	return size
}

// cuts counts the entries that the host has made excerpts or left out.
func (t *openTurn) cuts() (count int) {
	for i, e := range t.shown {
		if i >= t.lent && e != &t.entries[i] {
			count++
		}
	}
	return count
}

// shrink cuts the turn down to budget, or as far as it will go. The latest round is the last to suffer.
func (t *openTurn) shrink(budget int) {
	size := t.size()
	if size <= budget {
		return
	}
	// The turn is its request, the older rounds from index older, and the latest round.
	older, latest := len(t.entries), len(t.entries)
	for i := range t.entries {
		if t.entries[i].Role == engine.RoleAssistant {
			older, latest = min(older, i), i
		}
	}
	if latest < len(t.entries) {
		target := budget * 3 / 4
		latestSize := t.sizeOf(latest, len(t.entries))
		t.level(latest, len(t.entries), max(target-(size-latestSize), target/2))

		excess := t.size() - target
		for i := older; i < latest && excess > 0; i++ {
			excess -= t.cut(i, stubTokens)
		}
		for i := older; i < latest && (excess > 0 || t.entries[i].Role != engine.RoleAssistant); i++ {
			if !isUser(t.entries[i].Message) {
				excess -= t.sizeOf(i, i+1)
				t.show(i, nil)
			}
		}
	}
	if size := t.size(); size > budget {
		repairs := size - t.sizeOf(0, len(t.entries))
		// An excerpt's marker and repairs cannot be foreseen exactly.
		t.level(0, len(t.entries), budget-repairs-max(0, budget-t.usersSize())/16)
	}
}

// level shares budget among a range of entries: small ones stay whole, and the
// rest get equal parts of what is left.
func (t *openTurn) level(start, end, budget int) {
	var indexes []int
	for i := start; i < end; i++ {
		if isUser(t.entries[i].Message) {
			budget -= t.sizeOf(i, i+1)
		} else if t.shown[i] != nil {
			indexes = append(indexes, i)
		}
	}
	// Calls go first, because there is a limit to how far they can be cut.
	slices.SortStableFunc(indexes, func(a, b int) int {
		rank := func(i int) int {
			if t.entries[i].Role == engine.RoleAssistant {
				return 0
			}
			return t.shown[i].Tokens
		}
		return rank(a) - rank(b)
	})
	for n, i := range indexes {
		share := budget / (len(indexes) - n)
		if t.entries[i].Role == engine.RoleAssistant {
			share = max(share, budget/3)
		}
		t.cut(i, share)
		budget -= t.shown[i].Tokens
	}
}

// cut shows at most limit tokens of an entry, and returns how many that saves.
func (t *openTurn) cut(i, limit int) int {
	before := t.sizeOf(i, i+1)
	if before <= limit || isUser(t.entries[i].Message) {
		return 0
	}
	excerpt := transcript.Excerpt(t.entries[i], limit, tokens.Message)
	if excerpt.Tokens >= before {
		return 0
	}
	t.show(i, &excerpt)
	return before - excerpt.Tokens
}

func (t *openTurn) show(i int, e *engine.Entry) {
	if t.shown[i] != e {
		t.shown[i], t.unlogged = e, append(t.unlogged, i)
	}
}

func (t *openTurn) sizeOf(start, end int) (size int) {
	for _, e := range t.shown[start:end] {
		if e != nil {
			size += e.Tokens
		}
	}
	return size
}

// log records the cuts made since it was last called.
func (t *openTurn) log(w *writer) {
	if len(t.unlogged) == 0 {
		return
	}
	pruned := &events.Pruned{Entries: map[string]string{}}
	for _, i := range t.unlogged {
		hash := ""
		if t.shown[i] != nil {
			hash = w.message(t.shown[i])
		}
		pruned.Entries[t.entries[i].ID] = hash
	}
	w.add(pruned)
	t.unlogged = nil
}
