package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/projections"
)

// purposeLater is that of the lease which a later runtime's completion runs under.
const purposeLater = "later"

var errLaterOnlyReads = errors.New("a runtime for later cannot change the session: the host calls compact and maintain for changes")

// laterRuntime serves an engine's work after a call (M6). Most of those that are lent are never used, so
// it holds neither the session nor a lease until a request comes.
type laterRuntime struct {
	p *Pipeline
	caller
	tenant, subject, sessionID, engineID, model string
}

// Later implements [engine.Deferrer].
func (rt *runtime) Later(context.Context) (engine.Runtime, error) {
	return &laterRuntime{
		p: rt.p, caller: rt.caller,
		tenant: rt.tenant, subject: rt.Subject, sessionID: rt.guard.SessionID, engineID: rt.engine.ID(), model: rt.model,
	}, nil
}

// open returns a runtime that may read the session, which the caller must close.
func (l *laterRuntime) open(ctx context.Context) (*runtime, error) {
	choice, ready := l.p.cfg.Engines.Ready(l.engineID, l.tenant)
	if !ready || l.p.Context().Err() != nil {
		return nil, engine.ErrLeaseEnded
	}
	s := l.p.open(l.subject)
	s.caller = l.caller
	err := s.View(ctx, func(state *projections.Session) error {
		if state.ID != l.sessionID {
			return engine.ErrLeaseEnded
		}
		return nil
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	rt := s.lend(serving{Choice: choice}, sessions.Guard{SessionID: l.sessionID})
	rt.model = l.model
	return rt, nil
}

func (l *laterRuntime) ReadTranscript(ctx context.Context, req engine.ReadRequest) (engine.Page, error) {
	rt, err := l.open(ctx)
	if err != nil {
		return engine.Page{}, err
	}
	defer rt.Close()
	return rt.ReadTranscript(ctx, req)
}

func (l *laterRuntime) SearchMemory(ctx context.Context, q engine.MemoryQuery) (engine.MemoryResult, error) {
	rt, err := l.open(ctx)
	if err != nil {
		return engine.MemoryResult{}, err
	}
	defer rt.Close()
	return rt.SearchMemory(ctx, q)
}

// Complete takes a lease, so that a stop and an uninstall wait for the model, and a deletion cancels it.
func (l *laterRuntime) Complete(ctx context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	rt, err := l.open(ctx)
	if err != nil {
		return engine.Completion{}, err
	}
	defer rt.Close()
	lease, err := rt.Lease(ctx, l.engineID, purposeLater, l.p.settings().LeaseTerm)
	if err != nil {
		return engine.Completion{}, err
	}
	defer lease.Release()
	rt.guard = lease.Guard()
	if rt.guard.SessionID != l.sessionID {
		return engine.Completion{}, engine.ErrLeaseEnded
	}
	leased, cancel := context.WithTimeout(lease.Context, l.p.settings().CompactTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	completion, err := rt.Complete(leased, req)
	if err != nil && lease.Context.Err() != nil {
		err = engine.ErrLeaseEnded
	}
	return completion, err
}

func (*laterRuntime) RewriteTranscriptEntries(context.Context, engine.RewriteRequest) (engine.MaintainResult, error) {
	return engine.MaintainResult{}, errLaterOnlyReads
}

func (*laterRuntime) DelegateCompaction(context.Context, engine.CompactParams) (engine.CompactResult, error) {
	return engine.CompactResult{}, errLaterOnlyReads
}
