package projections

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Prefix compares the messages of a turn's prompt with those of the one before. A provider's cache
// serves a prompt only as far as it begins like an earlier one.
type Prefix struct {
	// Since is the [Prompt.Number] of the earlier prompt. It is 0 if there is none.
	Since int
	// Message counts, from 1, the first message that differs. It is 0 if none does.
	Message int
	// Entry is the id that the earlier prompt's message had there, if any.
	Entry string
	Cause Cause
}

// Cause says who changed a prompt.
type Cause string

const (
	// ByClient is an edit, or any other difference between two requests.
	ByClient Cause = "client"
	// ByClientCompaction is a summary that the client has made itself.
	ByClientCompaction Cause = "clientCompaction"
	// ByCompaction is a summary that was made or undone.
	ByCompaction Cause = "compaction"
	// ByEngine is what an engine has assembled or rewritten.
	ByEngine Cause = "engine"
	// ByGateway is a cut of the host's, or its configuration.
	ByGateway Cause = "gateway"
)

// sentPrompt is a turn's prompt that a provider may have cached.
type sentPrompt struct {
	// number is as in [Prefix.Since], and compactions is the session's count at the time.
	number, compactions int
	plan                *events.Planned
	messages            []*engine.Entry
	// isMissing is set in a trimmed session, in the place of one from before a compaction.
	isMissing bool
}

// CompactionsPrompted counts the compactions that were made before the latest turn's prompt.
func (s *Session) CompactionsPrompted() int { return s.sent.compactions }

// comparePrefix takes the plan that has just made LastPrompt, and is not yet among Prompts.
func (s *Session) comparePrefix(plan *events.Planned, previous []*engine.Entry) Prefix {
	before, now := s.sent, s.LastPrompt
	s.sentEarlier, s.sent = before, sentPrompt{s.promptCount() + 1, s.Compactions, plan, now, false}
	prefix, old, at := Prefix{Since: before.number}, before.messages, 0
	if len(old) == 0 || len(now) == 0 {
		return prefix
	}
	if followsIt := len(previous) > 0 && &previous[0] == &old[0]; followsIt && plan.Parts[0].From == 0 {
		at = plan.Parts[0].Same
	}
	if before.plan.Prefill { // the whole reply has taken its place
		old = old[:len(old)-1]
	}
	for ; at < min(len(old), len(now)); at++ {
		if !readAlike(old[at], now[at]) {
			prefix.Message, prefix.Entry, prefix.Cause = at+1, old[at].ID, s.causeOf(before, plan, old[at], now[at])
			break
		}
	}
	return prefix
}

// passOver keeps later prompts from being compared with one that failed, or was no turn's after all.
func (s *Session) passOver(plan *events.Planned) error {
	if s.sent.plan == plan {
		s.sent = s.sentEarlier
	}
	return s.lacks(s.sent.isMissing)
}

// readAlike leaves out what is only a message's form, where its cache markers are kept too.
func readAlike(a, b *engine.Entry) bool {
	if a.Role != b.Role || a.Name != b.Name || a.ToolCallID != b.ToolCallID || a.IsError != b.IsError || a.Summary != b.Summary {
		return false
	}
	return slices.EqualFunc(a.Content, b.Content, func(x, y engine.Block) bool {
		if x.Type == engine.BlockImage || !isOpaque(x) || wire.WithoutMarkers(x.Extra) == wire.WithoutMarkers(y.Extra) {
			x.Extra = y.Extra
		}
		return x == y
	})
}

// causeOf says why a prompt has the message now where the one before had old.
func (s *Session) causeOf(before sentPrompt, plan *events.Planned, old, now *engine.Entry) Cause {
	was, is := s.nodes[old.ID], s.nodes[now.ID]
	summary := s.inForce()
	compacted := summary != nil && s.Compactions > before.compactions
	switch {
	case compacted && summary.byClient:
		return ByClientCompaction
	case was != nil && slices.ContainsFunc(s.compactions, func(c compaction) bool { return c.summary == was && !s.holds(c) }):
		return ByClient // it has gone back to before the summary
	case old.Role == engine.RoleCompactionSummary, now.Role == engine.RoleCompactionSummary:
		return ByCompaction
	case compacted && was != nil && was.Position <= summary.through.Position:
		return ByCompaction
	case was != nil && was.Current() != was:
		return ByEngine
	case was != nil && was.Idle:
		return ByGateway
	case was != nil && (was == is || !s.inView(was)):
		return ByClient
	case is != nil && s.viewChange.Restored+s.viewChange.Added > 0 && (is.Added || was != nil && is.Position < was.Position):
		return ByClient
	case plan.Engine != before.plan.Engine:
		return ByEngine
	case cutsOf(plan) != cutsOf(before.plan):
		return ByGateway
	case old.Role == wire.RoleSystem, now.Role == wire.RoleSystem:
		return ByClient
	case plan.Engine == engine.LegacyID: // it leaves nothing out itself
		return ByGateway
	}
	return ByEngine
}

// cutsOf counts what the host has taken out of a prompt.
func cutsOf(plan *events.Planned) [4]int {
	excerpted := plan.Excerpted
	if plan.Working > 0 { // the count includes what the engine has made of the turn
		excerpted = 0
	}
	return [...]int{plan.Trimmed, plan.ResultsPruned, plan.ImagesDropped, excerpted}
}

// inView reports whether the client still has a message.
func (s *Session) inView(n *Node) bool {
	switch inTurn := n.Position - len(s.Path); {
	case n.Dropped:
		return false
	case n.Added && n.Parent == nil:
		return len(s.Path) > 0 && slices.Contains(s.Path[0].Before, n)
	case n.Added:
		return s.OnPath(n.Parent) && slices.Contains(n.Parent.After, n)
	case inTurn >= 0:
		return inTurn < len(s.Open.Nodes) && s.Open.Nodes[inTurn] == n
	}
	return s.OnPath(n)
}
