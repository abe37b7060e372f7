package turn

import (
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
)

// A trimmed session lacks entries that are out of its context. This file decides whether a request can be
// routed and placed without them. If it cannot, the error is [projections.ErrTrimmed].

// Within is for before a request is routed or aligned. An entry that is missing can only matter to
// those if the history has it, or if its client has sent it so far and may be dropping it now.
func (r Request) Within(s *projections.Session) error {
	if !s.IsTrimmed() {
		return nil
	}
	if r.History == HistoryFull && s.LacksSent() {
		return projections.ErrTrimmed
	}
	h := r.Read().history
	var atHand map[transcript.Fingerprint]bool
	for _, id := range h.ids[:h.past] {
		if !s.MayLack(id.Key) {
			continue
		}
		if atHand == nil {
			atHand = keysOf(itemsOf(seenBranch(s)))
		}
		if !atHand[id.Key] { // a user says "go on" many times
			return projections.ErrTrimmed
		}
	}
	return nil
}

// checkReach is for a placement that has been worked out without the missing entries.
func (r Request) checkReach(s *projections.Session, p placement) error {
	if !s.IsTrimmed() {
		return nil
	}
	h, seen := r.history, seenBranch(s)
	leaves, opensAnew := p.leaves(seen), len(p.branch) == 0 && h.past == 0
	if leaves && !opensAnew && s.Reaches(len(p.branch)-1) != nil {
		return projections.ErrTrimmed
	}
	for i, id := range h.ids[:h.past] {
		isInPlace := !leaves && i < len(p.partners) && p.partners[i] != unpaired && h.matches(i, p.items[p.partners[i]])
		if !isInPlace && s.MayLack(id.Key) { // a missing entry may be its better partner
			return projections.ErrTrimmed
		}
	}
	if len(p.items) > 0 && (p.dropsMissing(s) || p.restoresMissing(s, r.History) || r.mayStartOver(s, p)) {
		return projections.ErrTrimmed
	}
	return nil
}

// leaves reports whether the request goes on from anything but the end of a branch.
func (p placement) leaves(branch []*projections.Node) bool {
	return len(p.branch) != len(branch) || len(branch) > 0 && p.branch[len(branch)-1] != branch[len(branch)-1]
}

// dropsMissing is false of a tail that leaves all the missing entries to the transcript.
func (p placement) dropsMissing(s *projections.Session) bool {
	return s.LacksSent() && (p.filled == 0 || p.filled < len(p.items) && s.Reaches(p.items[p.filled].Position) != nil)
}

// restoresMissing reports whether the request brings back dropped entries, at or among the missing ones. It
// can have them, or be a tail, which has all before it filled in as far back as its client's own summary.
func (p placement) restoresMissing(s *projections.Session, mode HistoryMode) bool {
	for _, j := range p.partners {
		if j != unpaired && p.items[j].Dropped && s.Reaches(p.items[j].Position) != nil {
			return true
		}
	}
	before := p.items[:p.filled]
	if len(p.partners) > 0 && p.partners[0] != unpaired && mode != HistoryFull && !p.items[p.partners[0]].Added {
		before = p.items[:p.partners[0]]
	}
	from := 0
	if compacted := compactedItems(before); compacted > 0 {
		from = before[compacted-1].Position + 1
	}
	return len(before) > 0 && s.LacksDropped(from)
}

// mayStartOver reports whether [Request.startsOver] has lacked the request before a tail.
func (r Request) mayStartOver(s *projections.Session, p placement) bool {
	if p.filled == 0 || len(p.partners) == 0 || r.history.passesFirstTurn() {
		return false
	}
	before := lastRequestIn(p.branch[:p.items[p.filled].Position])
	return before == nil || s.Reaches(before.Position) != nil || s.LacksLiterals(before.Plan)
}
