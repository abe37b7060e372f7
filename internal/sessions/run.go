package sessions

import (
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/projections"
)

// Run is an engine's background maintenance, of which a session has one at a time.
type Run struct {
	// Done is for the run's owner to close, once the last pass is over.
	Done chan struct{}
	// again stands for all the requests that have arrived during this pass.
	again bool
}

// BeginRun returns a new run, which the caller then owns, or else asks the one that is under
// way for another pass. If that one is another host's, it returns nil.
func (s *Session) BeginRun(ctx context.Context, engineID string) (run *Run, isNew bool) {
	var leases []projections.Lease
	s.Read(func(state *projections.Session) { leases = state.Leases })
	merged := slices.ContainsFunc(leases, func(l projections.Lease) bool {
		return l.Engine == engineID && l.Holder != s.store.Holder && s.store.confirms(ctx, l.Holder, askRerun, question{s.Subject, engineID})
	})
	if merged {
		return nil, false
	}
	s.lockState()
	defer s.unlockState()
	if run = s.askAgain(engineID); run != nil {
		return run, false
	}
	if s.runs == nil {
		s.runs = map[string]*Run{}
	}
	s.runs[engineID] = &Run{Done: make(chan struct{})}
	return s.runs[engineID], true
}

func (s *Session) askAgain(engineID string) *Run {
	run := s.runs[engineID]
	if run != nil {
		run.again = true
	}
	return run
}

// EndPass reports whether another pass has been asked for. The run is over unless one has,
// and its owner is willing.
func (s *Session) EndPass(engineID string, willing bool) (asked bool) {
	s.lockState()
	defer s.unlockState()
	run := s.runs[engineID]
	asked = run.again
	run.again = false
	if !asked || !willing {
		delete(s.runs, engineID)
	}
	return asked
}
