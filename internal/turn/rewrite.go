package turn

import (
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// Rewrite returns the event that replaces entries, if any of them would change. Its
// errors match [engine.ErrRewriteRefused], or else [projections.ErrTrimmed].
func Rewrite(s *projections.Session, env Env, engineID string, req engine.RewriteRequest) ([]events.Event, engine.MaintainResult, error) {
	refuse := func(format string, args ...any) ([]events.Event, engine.MaintainResult, error) {
		return nil, engine.MaintainResult{}, fmt.Errorf("%w: %s", engine.ErrRewriteRefused, fmt.Sprintf(format, args...))
	}
	isOutOfReach := func(r engine.Replacement) bool {
		old := s.Node(r.EntryID)
		return old == nil || s.Reaches(old.Position-1) != nil
	}
	_, current := follow(s, req.Base)
	if s.IsTrimmed() && (!current || slices.ContainsFunc(req.Replacements, isOutOfReach)) {
		return nil, engine.MaintainResult{}, projections.ErrTrimmed
	}
	if !current {
		return refuse("its base is stale: the transcript has been rewritten or has branched since")
	}
	if s.Open.Left != nil && !s.Turn.Replied { // if that turn fails, the branch it left comes back without the rewrite
		return refuse("its base is stale: an edit or a regenerate is under way")
	}
	var result engine.MaintainResult
	rewritten, named := &events.Rewritten{Engine: engineID, Entries: map[string]engine.Entry{}}, map[string]bool{}
	for _, r := range req.Replacements {
		old := s.Node(r.EntryID)
		switch {
		case old == nil:
			return refuse("the entry %.80q is unknown", r.EntryID)
		case slices.Contains(s.Open.Nodes, old):
			return refuse("the entry %q is in the open turn", r.EntryID)
		case !s.OnPath(old):
			return refuse("the entry %q is not in the transcript, so the base is stale", r.EntryID)
		case named[r.EntryID]:
			return refuse("the entry %q is named twice", r.EntryID)
		case !samePart(old.Message, r.Message):
			return refuse("the replacement of %q changes its role or breaks a tool pair", r.EntryID)
		}
		if named[r.EntryID] = true; r.Message.Timestamp == 0 {
			r.Message.Timestamp = old.Timestamp
		}
		if !r.Message.Equal(old.Message) {
			rewritten.Entries[r.EntryID] = engine.Entry{ID: env.NewID(), Message: r.Message, Tokens: tokens.Message(r.Message)}
			result.BytesFreed += old.Size() - r.Message.Size()
		}
	}
	if len(rewritten.Entries) == 0 {
		return nil, engine.MaintainResult{Reason: "no entry would change"}, nil
	}
	result.Changed, result.RewrittenEntries, result.BytesFreed = true, len(rewritten.Entries), max(0, result.BytesFreed)
	return []events.Event{env.Event(rewritten)}, result, nil
}

// samePart reports whether b can stand where a does, with every tool pair intact.
func samePart(a, b engine.Message) bool {
	paired := a.Role == engine.RoleToolResult || len(a.ToolCalls()) > 0
	return a.Role == b.Role && a.ToolCallID == b.ToolCallID &&
		slices.EqualFunc(a.ToolCalls(), b.ToolCalls(), func(x, y engine.Block) bool { return x.ID == y.ID }) &&
		(transcript.Sendable(a) == transcript.Sendable(b) || !paired && transcript.Sendable(a))
}
