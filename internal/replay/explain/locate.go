package explain

import (
	"slices"
	"strconv"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// Latest names a session's latest turn.
	Latest = "latest"
	// Start names what it began with, which for a fork is its parent's history.
	Start = "start"
)

// Target is a moment to explain: a prompt, or else the commit of a turn that had none.
type Target struct{ Prompt, Turn string }

// Locate takes a prompt's id, or a turn's id or number for that turn's last prompt, or [Latest] or [Start].
func Locate(s *projections.Session, name string) (Target, error) {
	number := slices.Index(s.TurnIDs, name) + 1
	if parsed, err := strconv.Atoi(name); err == nil {
		number = parsed
	} else if name == Latest {
		number = len(s.TurnIDs)
	}
	for _, p := range slices.Backward(s.Prompts) {
		isOfNextTurn := name == Latest && p.Plan.Purpose == events.PurposeHost && p.TurnNumber > number
		if p.ID == name || isOfNextTurn || p.Plan.Purpose == "" && p.TurnNumber == number {
			return Target{Prompt: p.ID}, nil
		}
	}
	switch {
	case name == Start, name == Latest && number == 0 && len(s.Path) > 0: // a fork that has only what it began with
		return Target{}, nil
	case name == Latest && number == 0:
		return Target{}, turn.Refuse(turn.CodeNotFound, "id", "the session has no turn yet")
	case number < 1 || number > len(s.TurnIDs):
		return Target{}, turn.Refuse(turn.CodeNotFound, "id", "the session has no prompt or turn %q: its turns are 1 to %d", name, len(s.TurnIDs))
	}
	id := s.TurnIDs[number-1]
	if !slices.ContainsFunc(s.Commits, func(c projections.Commit) bool { return c.Turn == id }) {
		return Target{}, turn.Refuse(turn.CodeNotFound, "id", "turn %d got no further than its request, so it has no prompt", number)
	}
	return Target{Turn: id}, nil
}
