package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/projections"
)

// After maxRuns of background maintenance a lease is released, and the next run
// takes another, so that a busy session does not keep one for ever.
const maxRuns = 64

// maintenance is background maintenance that is running. The session's mu guards it.
type maintenance struct {
	// rerun stands for all the requests that have arrived during this run.
	rerun bool
	done  chan struct{}
}

func (e serving) maintainsInBackground() bool {
	return e.Info().TurnMaintenanceMode == engine.Background
}

// maintain offers the engine maintenance. In the background it only starts that, or
// asks for a rerun, and returns a channel that is closed when no run is left.
func (d *delivery) maintain(ctx context.Context) (done <-chan struct{}, err error) {
	if !d.engine.Has(protocol.Maintain) {
		return nil, nil
	}
	if !d.engine.maintainsInBackground() {
		return nil, d.offer(ctx, protocol.Maintain, engine.MaintainParams{Call: d.about(protocol.Maintain)}, nil, &engine.MaintainResult{})
	}
	return d.startMaintenance(ctx, d.engine, d.hold.lease)
}

// startMaintenance runs under the given lease, which the caller must keep until done,
// or else under one of its own.
func (s *session) startMaintenance(ctx context.Context, e serving, lent *lease) (done <-chan struct{}, err error) {
	if s.mergeElsewhere(ctx, e.ID()) {
		return nil, nil
	}
	m := &maintenance{done: make(chan struct{})}
	s.mu.Lock()
	if other := s.maintaining[e.ID()]; other != nil {
		defer s.mu.Unlock()
		other.rerun = true
		return other.done, nil
	}
	if s.maintaining == nil {
		s.maintaining = map[string]*maintenance{}
	}
	s.maintaining[e.ID()] = m
	s.mu.Unlock()
	l := lent
	if lent == nil {
		if l, err = s.lease(ctx, e.ID(), purposeMaintain); err != nil {
			s.read(func(*projections.Session) { delete(s.maintaining, e.ID()) })
			close(m.done)
			return nil, err
		}
		l.releaseAfter(m.done)
	}
	s.p.open(s.subject)
	s.p.background.Go(func() {
		defer s.close()
		defer close(m.done)
		s.p.report(s, "maintain a session", s.runMaintenance(e, l, m))
	})
	return m.done, nil
}

// requestRerun returns nil if the engine's maintenance is not running here.
func (s *session) requestRerun(engineID string) (m *maintenance) {
	s.read(func(*projections.Session) {
		if m = s.maintaining[engineID]; m != nil {
			m.rerun = true
		}
	})
	return m
}

func (s *session) runMaintenance(e serving, l *lease, m *maintenance) error {
	for run := 1; ; run++ {
		if run > 1 { // the turn that asked for it may have been another gateway's
			s.p.report(s, "maintain a session", s.refresh(l.ctx))
		}
		rt := s.lend(e, l.hold())
		rt.background = true
		err := rt.call(l.ctx, protocol.Maintain, engine.MaintainParams{Call: rt.about(protocol.Maintain)}, nil, &engine.MaintainResult{})
		rerun := false
		s.read(func(*projections.Session) {
			if rerun, m.rerun = m.rerun && err == nil, false; !rerun || run == maxRuns {
				delete(s.maintaining, e.ID())
			}
		})
		switch {
		case l.ctx.Err() != nil:
			return nil //nolint:nilerr // whoever ended the lease knows why
		case !rerun:
			return err
		case run == maxRuns:
			_, err = s.startMaintenance(s.p.ctx, e, nil)
			return err
		}
	}
}

// awaitMaintenance makes the calls for a turn before its reply, if the engine's
// maintenance is in the foreground. The reply is durable, so their failure is not its.
func (v *visit) awaitMaintenance(ctx context.Context, e serving) {
	if claim, owed := v.owesAsHolder(e); owed && e.Has(protocol.Maintain) && !e.maintainsInBackground() {
		if err := v.deliver(ctx, e, claim, ""); ctx.Err() == nil {
			v.p.report(v.session, "make the calls that a session owes", err)
		}
	}
}
