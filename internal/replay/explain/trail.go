package explain

import (
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/projections"
)

// Departure says at which call the text left the prompt, and why.
type Departure struct {
	// LastSeen is the last prompt that had it, and At the next.
	LastSeen Moment `json:"lastSeen"`
	At       Moment `json:"at"`
	Fate     Fate   `json:"fate"`
	Why      string `json:"why"`
	// Summary is the id of the summary that was in force at that call.
	Summary string `json:"summary,omitempty"`
}

// trail follows the text through a session's prompts. It goes by their messages, which is cheap, and
// renders only those that it is about to name.
type trail struct {
	// holding lists the calls whose parts have the text.
	holding []holding
	// holder is a message of the latest call that has it. InPreamble says that its system prompt or tools do.
	holder     *engine.Entry
	inPreamble bool
	// literals remembers which have the text, by their hashes.
	literals map[string]bool
}

// holding is a call, and what became of the text in the next.
type holding struct {
	call
	next Departure
}

func (t *trail) add(search *searcher, s *projections.Session, c call) {
	if search.Query == (Query{}) {
		return
	}
	before, held := t.holder, t.holder != nil || t.inPreamble
	t.holder = nil
	if i := slices.IndexFunc(c.messages, func(e *engine.Entry) bool { return search.in(e) != "" }); i >= 0 {
		t.holder = c.messages[i]
	}
	t.inPreamble = slices.ContainsFunc([]string{c.plan.System, c.plan.Tools, c.plan.Addition, c.plan.EngineTools}, func(hash string) bool {
		return t.literalHas(search.Query, s, hash)
	})
	holds := t.holder != nil || t.inPreamble
	if held {
		last := &t.holding[len(t.holding)-1]
		last.next = Departure{Fate: lostUncarried, Why: lostUncarried.why("")}
		if !holds {
			last.next = whyGone(newAccount(s, c.plan, c.messages, nil), before, last.plan.Addition != c.plan.Addition)
		}
		last.next.LastSeen, last.next.At = last.Moment, c.Moment
	}
	if holds {
		t.holding = append(t.holding, holding{call: c})
	}
}

func (t *trail) literalHas(q Query, s *projections.Session, hash string) bool {
	has, known := t.literals[hash]
	if literal := s.Literal(hash); !known && literal != nil {
		if t.literals == nil {
			t.literals = map[string]bool{}
		}
		_, has = q.findIn(contentOf(literal.Value))
		t.literals[hash] = has
	}
	return has
}

// whyGone takes the message that had the text in the prompt before, or nil if the system prompt or the tools had.
func whyGone(a *account, holder *engine.Entry, additionChanged bool) Departure {
	gone := Stretch{Fate: lostDropped}
	switch {
	case holder == nil && additionChanged:
		gone.Fate = lostEngine
	case holder == nil:
	case a.then.Node(holder.ID) != nil:
		gone = a.describe(a.then.Node(holder.ID))
	case holder.Role == engine.RoleCompactionSummary:
		gone.Fate = lostSummarised
	default:
		gone.Fate = a.leftOut(holder.Role)
		for _, source := range holder.Sources {
			if nodes := a.entriesOf(source); len(holder.Sources) == 1 && len(nodes) == 1 {
				gone = a.describe(nodes[0])
			}
		}
	}
	if gone.Fate.isSent() { // the entry is there, in other words
		gone = Stretch{Fate: lostDropped}
	}
	d := Departure{Fate: gone.Fate, Why: gone.Why}
	if d.Why == "" {
		d.Why = d.Fate.why("")
	} else if d.Fate.isPartial() {
		d.Why += ", without this text"
	}
	if a.summary != nil {
		d.Summary = a.summary.ID
	}
	return d
}

// departure returns nil if no earlier request had the text.
func (t *trail) departure(ctx context.Context, s *projections.Session, q Query) (*Departure, error) {
	for _, h := range slices.Backward(t.holding) {
		if h.next.Fate == "" { // it is the call that is being explained
			continue
		}
		places, err := h.search(s, q)
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		if len(places) > 0 {
			return &h.next, nil
		}
	}
	return nil, nil
}
