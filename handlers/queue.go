package handlers

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// visit is one request's stay in a session.
type visit struct {
	*session
	name     turn.Name
	hasFloor bool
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
	if limit := p.settings().MaxWaiting; int(v.requests.Add(1)) > limit+1 {
		v.leave()
		return nil, turn.Refuse(turn.CodeBusy, "", "this session already has the limit of %d requests waiting (max-waiting)", limit)
	}
	return v, nil
}

func (v *visit) wait(ctx context.Context) error {
	select {
	case v.floor <- struct{}{}: // a channel serves its senders first come, first served
		v.hasFloor, v.span = true, trace.SpanFromContext(ctx)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// find brings the session up to date, and refuses one that does not exist.
func (v *visit) find(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := v.sync(ctx); err != nil || v.state.Exists() {
		return err
	}
	return notFound(v.name)
}

// yield lets the next request in. Calls that engines are owed come first, but this
// request does not wait for them.
func (v *visit) yield() {
	if !v.hasFloor {
		return
	}
	if v.hasFloor = false; len(v.creditors()) == 0 {
		v.passFloor()
		return
	}
	p, s, ctx := v.p, v.p.open(v.subject), trace.ContextWithSpan(v.p.ctx, v.span)
	p.background.Go(func() {
		defer s.close()
		defer s.passFloor()
		p.report(s, "make the calls that a session owes", s.payAll(ctx))
	})
}

func (v *visit) leave() {
	v.yield()
	v.requests.Add(-1)
	v.close()
}

// maxRounds bounds how many steps of other gateways one request waits through.
const maxRounds = 1024

// writeIdle is [session.write] for decisions that need nobody else at work in the
// session. It waits for a gateway that is, and fails the step of one that has stopped.
// The caller has the floor.
func (s *session) writeIdle(ctx context.Context, decide decision) error {
	var cleared obstacle
	for range maxRounds {
		var found obstacle
		err := s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
			switch found = s.p.obstacleIn(state); {
			case found != cleared && found != (obstacle{}):
				s.oweNothing() // whoever waits must not be waited for
				return nil, nil
			case found.step != "":
				return turn.FailStep(state, s.p.env, "the gateway that ran the step stopped before its reply was durable"), nil
			}
			found = obstacle{}
			s.owe()
			return decide(state)
		})
		if err != nil || found == (obstacle{}) {
			return err
		}
		if found != cleared {
			if err := s.outlast(ctx, found); err != nil {
				return err
			}
			cleared = found
		}
	}
	return turn.Refuse(turn.CodeBusy, "", "other gateways keep claiming this session: try again")
}

// owe marks this process as one that may be making a session's owed calls, until
// [session.passFloor]. The caller has the floor, and holds mu.
func (s *session) owe() {
	if s.paying == nil {
		s.paying = make(chan struct{})
	}
}

// paid returns a channel that is closed once this process is making no owed call.
func (s *session) paid() (paid chan struct{}) {
	if s.read(func(*projections.Session) { paid = s.paying }); paid == nil {
		paid = make(chan struct{})
		close(paid)
	}
	return paid
}

func (s *session) oweNothing() {
	if s.paying != nil {
		close(s.paying)
		s.paying = nil
	}
}

func (s *session) passFloor() {
	s.read(func(*projections.Session) { s.oweNothing() })
	<-s.floor
}

// settle is [session.writeIdle] for a request that may be answered without a
// write. Such an answer has won no race, so it is checked against the log.
func (s *session) settle(ctx context.Context, decide decision) error {
	var version uint64
	wrote := true // a failure before any decision is final
	err := s.writeIdle(ctx, func(state *projections.Session) ([]events.Event, error) {
		batch, err := decide(state)
		version, wrote = state.Version, len(batch) > 0
		return batch, err
	})
	if wrote {
		return err
	}
	moved, syncErr := s.movedSince(ctx, version)
	if syncErr != nil || !moved {
		return cmp.Or(syncErr, err)
	}
	return s.writeIdle(ctx, decide)
}

// movedSince reports whether the log has frames after the one with that version.
func (s *session) movedSince(ctx context.Context, version uint64) (moved bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = s.sync(ctx)
	return s.state.Version != version, err
}
