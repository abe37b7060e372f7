package handlers

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// visit is one request's stay in a session.
type visit struct {
	*session
	name        turn.Name
	hasTurnLock bool
	// span is the request's, and the parent of the calls that follow its reply.
	span trace.Span
}

// enter waits for the session's earlier requests, in order. The caller must leave.
func (p *Pipeline) enter(ctx context.Context, name turn.Name) (*visit, error) {
	v, err := p.join(name)
	if err != nil {
		return nil, err
	}
	if err := v.wait(ctx); err != nil {
		v.leave()
		return nil, err
	}
	return v, nil
}

// join takes a place among the session's requests. The caller must leave.
func (p *Pipeline) join(name turn.Name) (*visit, error) {
	v := &visit{session: p.open(name.Subject()), name: name}
	v.models = p.cfg.Models(name.Tenant)
	if err := v.Join(p.settings().MaxWaiting); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

func (v *visit) wait(ctx context.Context) error {
	err := v.LockTurn(ctx)
	v.hasTurnLock, v.span = err == nil, trace.SpanFromContext(ctx)
	return err
}

// find brings the session up to date, and refuses one that does not exist.
func (v *visit) find(ctx context.Context) error {
	return v.p.Peek(ctx, v.name, func(*projections.Session) error { return nil })
}

// yield lets the next request in. Calls that engines are owed come first, but this
// request does not wait for them.
func (v *visit) yield() {
	if !v.hasTurnLock {
		return
	}
	v.hasTurnLock = false
	if len(v.enginesBehind()) == 0 {
		v.UnlockTurn()
		return
	}
	s, ctx := v.keep(), trace.ContextWithSpan(v.p.Context(), v.span)
	v.p.Background(v.p.Go, func() {
		defer s.Close()
		defer s.UnlockTurn()
		s.report("make the calls that a session owes", s.deliverPending(ctx))
	})
}

func (v *visit) leave() {
	v.yield()
	v.Leave()
	v.Close()
}

// change makes one decision between a session's turns, on the whole session.
func (p *Pipeline) change(ctx context.Context, name turn.Name, decide sessions.Decision) error {
	v, err := p.enter(ctx, name)
	if err != nil {
		return err
	}
	defer v.leave()
	v.WantWhole()
	return v.Write(ctx, sessions.Settled, func(state *projections.Session) ([]events.Event, error) {
		if err := state.Whole(); err != nil {
			return nil, err
		}
		return decide(state)
	})
}
