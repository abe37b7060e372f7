package whatif

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/projections"
)

// Scores are those of `pipeline eval`, over the steps for which the log has a prompt.
type Scores struct {
	Recorded measure.Score `json:"recorded"`
	Rerun    measure.Score `json:"rerun"`
}

// Add adds another session's.
func (s *Scores) Add(other Scores) {
	s.Recorded.Add(other.Recorded)
	s.Rerun.Add(other.Rerun)
}

// scorer measures one of the two runs.
type scorer struct {
	measure.Meter
	// asides holds the ids of the summary and engine calls that have no answer yet.
	asides map[string]bool
}

// charge takes any event of its run, for the calls beside the steps.
func (s *scorer) charge(e events.Event) {
	switch d := e.Data.(type) {
	case *events.Planned:
		if d.Purpose == events.PurposeSummary || d.Purpose == events.PurposeEngine {
			if s.asides == nil {
				s.asides = map[string]bool{}
			}
			s.asides[e.ID] = true
			s.AddAside(d.Tokens.Total(), 0)
		}
	case *events.Replied:
		if s.asides[d.Prompt] {
			s.AddOutput(d.Entry.Tokens)
		}
		delete(s.asides, d.Prompt)
	case *events.ModelFailed:
		delete(s.asides, d.Prompt)
	}
}

// measured returns the prompt as a meter takes it. A part that is no message is told apart by its hash.
func (p prompt) measured() []engine.Entry {
	entries := make([]engine.Entry, len(p.parts))
	for i, part := range p.parts {
		if entries[i] = part.Entry; part.Role == roleRequest || part.Role == roleSystem {
			entries[i].Name = part.sent
		}
	}
	return entries
}

// clientsRequest leaves out the engine's tools.
func clientsRequest(s *projections.Session, plan *events.Planned) part {
	return requestPart(plan.Model, plan.Tools, plan.Tokens.Tools-literal(s, plan.EngineTools).Tokens)
}

// everythingAt returns the prompt that sending the whole transcript would have been, for a session that has just planned one.
func everythingAt(s *projections.Session, plan *events.Planned) []engine.Entry {
	start := prompt{parts: []part{
		clientsRequest(s, plan),
		{engine.Entry{Message: engine.Message{Role: roleSystem}, Tokens: plan.Tokens.System}, plan.System},
	}}
	return slices.Concat(start.measured(), projections.Entries(s.Path), projections.Entries(s.Open.Nodes))
}
