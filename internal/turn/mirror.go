package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// Mirror is a stretch of the transcript of a host that keeps its own, with its own ids.
type Mirror struct {
	Name Name
	// Entries come after their parents. The empty parent is the start.
	Entries []MirroredEntry
	// Leaf, if set, is where the host's transcript ends.
	Leaf *string
}

// MirroredEntry is a message in its place.
type MirroredEntry struct {
	ID, Parent string
	Message    engine.Message
}

// Apply returns the events that add what s lacks, and how many entries that is. An entry is
// known by its id alone, so the same mirror can be applied again, or in other parts.
func (m Mirror) Apply(s *projections.Session, env Env, owes string) ([]events.Event, int, error) {
	if s.Turn.ID != "" {
		return nil, 0, Refuse(CodeConflict, "key", "the session has an open turn of its own")
	}
	w := mirroring{s: s, env: env, owes: owes, batch: env.Create(s, m.Name), lengths: map[string]int{}, length: len(s.Path)}
	if leaf := s.Leaf(); leaf != nil {
		w.leaf = leaf.ID
	}
	for _, e := range m.Entries {
		if _, repeated := w.lengths[e.ID]; repeated || s.Node(e.ID) != nil {
			continue
		}
		if err := w.moveTo(e.Parent, "parentId"); err != nil {
			return nil, 0, err
		}
		w.add(e)
	}
	if m.Leaf != nil {
		if err := w.moveTo(*m.Leaf, "leafId"); err != nil {
			return nil, 0, err
		}
	}
	w.commit()
	return w.batch, len(w.lengths), nil
}

// CurrentID returns the id that a host's entry has now, which an engine's rewrite changes.
func CurrentID(s *projections.Session, hostID string) string {
	if n := s.Node(hostID); holds(s.Path, n) {
		return s.Path[n.Position].ID
	}
	return hostID
}

// mirroring follows the transcript's end through events that are not applied yet.
type mirroring struct {
	s     *projections.Session
	env   Env
	owes  string
	batch []events.Event

	leaf   string
	length int
	// lengths holds the transcript's length at each new entry, and turn those not committed.
	lengths map[string]int
	turn    []engine.Entry
}

func (w *mirroring) moveTo(id, param string) error {
	length, isNew := w.lengths[id]
	switch n := w.s.Node(id); {
	case isNew || id == "":
	case n == nil || isSummary(w.s, n):
		return Refuse(CodeUnknownEntry, param, "the session has no entry with the id %q: send the entries before it", id)
	case holds(w.s.Path, n): // an engine may have rewritten it
		id, length = w.s.Path[n.Position].ID, n.Position+1
	default:
		length = n.Position + 1
	}
	if id == w.leaf {
		return nil
	}
	w.commit()
	branched := &events.Branched{Leaf: id, Length: length, Reason: events.BranchDiverged}
	if id == "" {
		branched.Reason = events.BranchReset
	}
	w.batch, w.leaf, w.length = append(w.batch, w.env.Event(branched)), id, length
	return nil
}

// add begins a turn where a user speaks after someone else has.
func (w *mirroring) add(e MirroredEntry) {
	if n := len(w.turn); n > 0 && isUser(e.Message) && !isUser(w.turn[n-1].Message) {
		w.commit()
	}
	w.turn = append(w.turn, engine.Entry{ID: e.ID, Message: e.Message, Tokens: tokens.Message(e.Message)})
	w.leaf, w.length = e.ID, w.length+1
	w.lengths[e.ID] = w.length
}

func (w *mirroring) commit() {
	if len(w.turn) > 0 {
		w.batch = append(w.batch, w.env.Event(&events.Committed{Entries: w.turn, Length: w.length, Reason: events.CommitHost, Owes: w.owes}))
	}
	w.turn = nil
}
