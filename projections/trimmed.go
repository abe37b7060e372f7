package projections

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
)

// A trimmed session has only what its next turns are likely to need: see [Session.Trimmed]. This
// file has the checks by which its fold and its readers find out that they need more.

// ErrTrimmed means that a trimmed session lacks something. The same has to be done again with the whole one.
var ErrTrimmed = errors.New("that part of the session is not in memory")

// trimming is what a session knows of the parts that it lacks.
type trimming struct {
	isTrimmed bool
	// Path has a placeholder for each entry that it lacks, and none from the position from on.
	from int
	// sentEnd is the position after the last of those that its client has not dropped, and
	// droppedEnd after the last that it has. Size is their count of tokens.
	sentEnd, droppedEnd int
	size                viewSize
	// keys holds the start of each [Identity.Key] of the entries that it lacks, on any branch, in order.
	keys []uint32
	// newestID is the highest ULID among their ids.
	newestID string
	// Prompts has all the calls from the frame promptsFrom on.
	promptsFrom uint64
	// lacksSummaries says that some are missing, and lacksEarlierSummary that one may be next in line to that in force.
	lacksSummaries, lacksEarlierSummary bool
	turnIDs                             int
}

// IsTrimmed is false of a whole session.
func (s *Session) IsTrimmed() bool { return s.trim.isTrimmed }

// Whole returns [ErrTrimmed], unless the session is whole.
func (s *Session) Whole() error { return s.lacks(true) }

// lacks takes whether something was missing, which is no error in a whole session.
func (s *Session) lacks(missing bool) error {
	if missing && s.trim.isTrimmed {
		return ErrTrimmed
	}
	return nil
}

// Reaches returns [ErrTrimmed] unless the transcript is all there from that position on. A
// position of -1 stands for what comes before the first entry, and needs the whole session.
func (s *Session) Reaches(position int) error { return s.lacks(position < s.trim.from) }

// ReachesFrame returns [ErrTrimmed] unless [Session.TurnPrompt] can be asked about that frame.
func (s *Session) ReachesFrame(version uint64) error { return s.lacks(version < s.trim.promptsFrom) }

// ReachesPrompt returns [ErrTrimmed] unless all calls from p on are there, and the one that its [Prefix] is since.
func (s *Session) ReachesPrompt(p *Prompt) error {
	return s.lacks(p.Version <= s.trim.promptsFrom || p.Prefix.Since > 0 && s.PromptNumbered(p.Prefix.Since) == nil)
}

// LacksSent reports whether an entry is missing that its client has not dropped.
func (s *Session) LacksSent() bool { return s.trim.sentEnd > 0 }

// LacksDropped reports whether one is missing that its client has dropped, from that position on.
func (s *Session) LacksDropped(from int) bool { return s.trim.droppedEnd > from }

// MayLack reports whether a message with that key may be among the missing entries. It is seldom true of any other.
func (s *Session) MayLack(key transcript.Fingerprint) bool {
	_, found := slices.BinarySearch(s.trim.keys, shortKey(key))
	return found
}

func shortKey(key transcript.Fingerprint) uint32 { return binary.BigEndian.Uint32(key[:]) }

// mayLackID goes by the order of ULIDs, since a new entry's is later than those of the missing ones.
func (s *Session) mayLackID(id string) bool {
	return s.trim.isTrimmed && (!isULID(id) || id <= s.trim.newestID)
}

func isULID(id string) bool {
	_, err := ulid.ParseStrict(id)
	return err == nil
}

// LacksLiterals reports whether a plan's system prompt, tools or the like are missing.
func (s *Session) LacksLiterals(plan *events.Planned) bool {
	return s.trim.isTrimmed && slices.ContainsFunc(literalsOf(plan), func(hash string) bool { return s.literals[hash] == nil })
}

// literalsOf returns the hashes of the literals that a plan names.
func literalsOf(plan *events.Planned) []string {
	hashes := []string{plan.Fields, plan.System, plan.Tools, plan.Addition, plan.EngineTools, plan.Limits}
	if plan.Quote != nil {
		hashes = append(hashes, plan.Quote.Before, plan.Quote.After)
	}
	for _, part := range plan.Parts {
		hashes = append(hashes, part.Literal)
	}
	return slices.DeleteFunc(hashes, func(hash string) bool { return hash == "" })
}

// checkContext is for when the context has been made anew. No missing entry may belong in it.
func (s *Session) checkContext() error {
	return s.lacks(s.trim.lacksEarlierSummary && s.inForce() == nil || s.Covered() < s.trim.sentEnd)
}

// checkBranch is for when the transcript has moved, to another branch or only back. The other may
// have a summary, and the next request is compared with the latest two.
func (s *Session) checkBranch(isOther bool) error {
	if !s.trim.isTrimmed {
		return nil
	}
	latest := latestRequests(s.Path[s.trim.from:])
	lacksRequests := s.trim.from > 0 && len(latest) < comparedRequests ||
		slices.ContainsFunc(latest, func(n *Node) bool { return s.LacksLiterals(n.Plan) })
	return s.lacks(lacksRequests || isOther && s.trim.lacksSummaries && s.inForce() == nil)
}

// startOver is for when the transcript is emptied. What is left of the old one is then cut off from its gaps.
func (s *Session) startOver() {
	t := &s.trim
	if !t.isTrimmed {
		return
	}
	t.from, t.sentEnd, t.droppedEnd, t.size, t.lacksEarlierSummary = 0, 0, 0, viewSize{}, false
	t.addKeys(s.nodes, func(*Node) bool { return true })
}

// addKeys takes those of the chosen entries that have been in the transcript.
func (t *trimming) addKeys(nodes map[string]*Node, isChosen func(*Node) bool) {
	keys := slices.Clone(t.keys)
	for _, n := range nodes {
		if n.Accepted && isChosen(n) {
			keys = append(keys, shortKey(n.SentAs.Key), shortKey(n.StoredAs.Key))
		}
	}
	slices.Sort(keys)
	t.keys = slices.Clone(slices.Compact(keys))
}

const comparedRequests = 2

// latestRequests returns the last entries of a branch's latest requests, newest first.
func latestRequests(branch []*Node) (latest []*Node) {
	for i := len(branch) - 1; i >= 0 && len(latest) < comparedRequests; i-- {
		if branch[i].Plan != nil {
			latest = append(latest, branch[i])
		}
	}
	return latest
}

// BranchTo returns the entries from the first up to leaf, which may be nil.
func (s *Session) BranchTo(leaf *Node) ([]*Node, error) {
	if leaf == nil {
		return []*Node{}, nil
	}
	branch, n := make([]*Node, leaf.Position+1), leaf
	for ; n != nil && !s.OnPath(n); n = n.Parent {
		branch[n.Position] = n
	}
	if n == nil {
		return branch, s.Whole()
	}
	copy(branch, s.Path[:n.Position+1])
	return branch, s.Reaches(n.Position)
}

// CommitsFrom returns the commits after the first n.
func (s *Session) CommitsFrom(n int) ([]Commit, error) {
	n -= s.Turns - len(s.Commits)
	if n < 0 {
		return nil, ErrTrimmed
	}
	return s.Commits[min(n, len(s.Commits)):], nil
}

// TurnsBegun counts the turns, whether or not they were accepted.
func (s *Session) TurnsBegun() int { return s.trim.turnIDs + len(s.TurnIDs) }
