package projections

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
)

// viewSize is the host's count of messages that a client has, in each [Node.Form].
type viewSize struct{ shown, asSent int }

// add takes -1 for times to take a message away.
func (v *viewSize) add(n *Node, times int) {
	switch {
	case n.Dropped, n.Hidden, n.Idle, !transcript.Sendable(n.Message):
	case n.originalTokens > 0 && n.Sent == nil:
		v.shown += times * n.originalTokens
		v.asSent += times * n.originalTokens
	default:
		v.shown += times * n.Form(false).Tokens
		v.asSent += times * n.Form(true).Tokens
	}
}

func (v *viewSize) addAll(branch []*Node) {
	for n := range WithAdded(branch) {
		v.add(n, 1)
	}
}

// clientTokens works out [Prompt.ClientTokens] for the latest plan.
func (s *Session) clientTokens(plan *events.Planned) int {
	isRound := func(n *Node) bool { return n.Hidden && n.Role == engine.RoleAssistant }
	switch {
	case plan.Purpose == events.PurposeSide:
		return cmp.Or(plan.Unfitted, plan.Tokens.Total())
	case plan.Purpose != "", slices.ContainsFunc(s.Open.Nodes[s.Open.Answered:], isRound):
		return 0
	}
	size := s.viewSize
	size.addAll(s.Open.Nodes)
	count := size.shown
	if plan.AsSent {
		count = size.asSent
	}
	if tools := s.literals[plan.EngineTools]; tools != nil {
		count -= tools.Tokens
	}
	if plan.Prefill && len(s.LastPrompt) > 0 {
		count += s.LastPrompt[len(s.LastPrompt)-1].Tokens
	}
	return count + plan.Tokens.System + plan.Tokens.Tools
}
