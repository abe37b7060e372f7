package handlers

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/sessions"
)

// After maxPasses of background maintenance a lease is released, and the next pass
// takes another, so that a busy session does not keep one for ever.
const maxPasses = 64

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
	return d.startMaintenance(ctx, d.engine, d.guard.Lease)
}

// startMaintenance runs under the given lease, which the caller must keep until done,
// or else under one of its own.
func (s *session) startMaintenance(ctx context.Context, e serving, lent *sessions.Lease) (done <-chan struct{}, err error) {
	run, isNew := s.BeginRun(ctx, e.ID())
	switch {
	case run == nil:
		return nil, nil
	case !isNew:
		return run.Done, nil
	}
	l := lent
	if lent == nil {
		if l, err = s.BriefLease(ctx, e.ID(), purposeMaintain, s.p.settings().LeaseTerm); err != nil {
			s.EndPass(e.ID(), false)
			close(run.Done)
			return nil, err
		}
		defer l.ReleaseAfter(run.Done)
	}
	kept := s.keep()
	s.p.Background(s.p.Go, func() {
		defer kept.Close()
		defer close(run.Done)
		kept.report("maintain a session", kept.runMaintenance(e, l))
	})
	return run.Done, nil
}

func (s *session) runMaintenance(e serving, l *sessions.Lease) error {
	for pass := 1; ; pass++ {
		if pass > 1 { // the turn that asked for it may have been another gateway's
			s.report("maintain a session", s.Refresh(l.Context))
		}
		rt := s.lend(e, l.Guard())
		rt.background = true
		err := rt.call(l.Context, protocol.Maintain, engine.MaintainParams{Call: rt.about(protocol.Maintain)}, nil, &engine.MaintainResult{})
		ended := l.Context.Err() != nil
		asked := s.EndPass(e.ID(), err == nil && !ended && pass < maxPasses)
		switch {
		case ended:
			return nil //nolint:nilerr // whoever ended the lease knows why
		case err != nil || !asked:
			return err
		case pass == maxPasses:
			_, err = s.startMaintenance(s.p.Context(), e, nil)
			return err
		}
	}
}

// awaitMaintenance makes the calls for a turn before its reply, if the engine's
// maintenance is in the foreground. The reply is durable, so their failure is not its.
func (v *visit) awaitMaintenance(ctx context.Context, e serving) {
	if claim, owed := v.owesAsHolder(e); owed && e.Has(protocol.Maintain) && !e.maintainsInBackground() {
		if err := v.deliver(ctx, e, claim, ""); ctx.Err() == nil {
			v.report("make the calls that a session owes", err)
		}
	}
}
