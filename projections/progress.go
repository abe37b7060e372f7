package projections

import "github.com/turnpipe/turnpipe/events"

// Progress is how far an engine has followed a session.
type Progress struct {
	// Through is how many of the commits it need not be told of.
	Through int
	// Met is false while it has only been owed calls.
	Met bool
	// Failures counts the owed calls that have failed since it last advanced.
	Failures int
	// Successors are the ids that it has asked to know the session by, in order.
	Successors []string
}

func (s *Session) trackEngines(e events.Event) {
	update := func(id string, change func(*Progress)) {
		progress := s.Progress(id)
		change(&progress)
		s.Engines[id] = progress
	}
	switch d := e.Data.(type) {
	case *events.EngineAdvanced:
		if !d.Excused {
			update(d.Engine, func(p *Progress) { p.Through, p.Met, p.Failures = max(d.Through, s.Engines[d.Engine].Through), true, 0 })
		}
	case *events.EngineFailed:
		if d.Owed && s.Exists() {
			update(d.Engine, func(p *Progress) { p.Failures++ })
		}
	case *events.Succeeded:
		update(d.Engine, func(p *Progress) { p.Successors = append(p.Successors, d.SessionID) })
	}
}

// Progress returns how far an engine has followed the session. One that is new to
// it is owed none of the commits so far.
func (s *Session) Progress(engineID string) Progress {
	progress, known := s.Engines[engineID]
	if !known {
		progress.Through = s.Turns
	}
	return progress
}
