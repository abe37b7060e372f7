package turn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	prunedResult     = "[This is an excerpt of an old tool result.]\n"
	defaultPruneKeep = 20_000
)

// Pruning cuts old, large tool results down to excerpts, in the prompt only. The zero
// value is off. Tokens here are the host's.
type Pruning struct {
	// Above is the size above which a result is cut, to about half of that.
	Above int `json:"above,omitempty"`
	// Keep is how much of the newest history is spared, though never more than a quarter of
	// the window. It is also the step by which the spared part moves on. Zero is the default.
	Keep int `json:"keep,omitempty"`
}

// prune cuts the draft's history, and returns how many tokens that saved.
//
// The line between old and recent is a whole number of steps from the history's start. So it
// needs no state, and it stands still, and the provider's cache stays warm, until the
// history has grown by a step.
func (st *Step) prune(s *projections.Session, d *draft) (saved int) {
	p := st.limits.Pruning
	if p.Above <= 0 {
		return 0
	}
	step := max(1, min(cmp.Or(p.Keep, defaultPruneKeep), st.limits.Window/4))
	old := (engine.TotalTokens(d.history)/step - 1) * step
	d.history = slices.Clone(d.history) // it may be the session's own
	for i, e := range d.history {
		if old -= e.Tokens; old < 0 {
			break
		}
		if e.Role != engine.RoleToolResult || e.Pinned || e.Tokens <= p.Above {
			continue
		}
		if cut := pruned(s, e, p.Above/2); cut.Tokens < e.Tokens {
			d.history[i], saved = cut, saved+e.Tokens-cut.Tokens
			d.plan.ResultsPruned++
		}
	}
	return saved
}

// pruned returns about size tokens of a result. Every prompt cuts it again, so the size
// is judged by bytes, and the excerpt is counted only until the log has it.
func pruned(s *projections.Session, result engine.Entry, size int) engine.Entry {
	text := result.Text()
	text = prunedResult + transcript.Clip(text, int(int64(len(text))*int64(size)/int64(result.Tokens)))
	if slices.ContainsFunc(result.Content, func(b engine.Block) bool { return b.Type == engine.BlockImage }) {
		text += "\n" + transcript.ImageMarker
	}
	m := engine.NewMessage(engine.RoleToolResult, text)
	m.ToolCallID, m.ToolName, m.IsError = result.ToolCallID, result.ToolName, result.IsError
	return countedOnce(s, m, result.SourcesForExcerpt()...)
}

func isPruned(e *engine.Entry) bool {
	return e.Role == engine.RoleToolResult && strings.HasPrefix(e.Text(), prunedResult)
}
