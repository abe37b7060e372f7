package handlers

import (
	"cmp"
	"context"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// visit is one request's stay in a session.
type visit struct {
	*session
	hasFloor bool
}

// enter waits for the session's earlier requests, in order. The caller must leave.
func (p *Pipeline) enter(ctx context.Context, name turn.Name) (*visit, error) {
	v := &visit{session: p.open(name)}
	if limit := p.cfg.Settings.MaxWaiting; int(v.requests.Add(1)) > limit+1 {
		v.leave()
		return nil, turn.Refuse(turn.CodeBusy, "", "this session already has the limit of %d requests waiting (max-waiting)", limit)
	}
	select {
	case v.floor <- struct{}{}: // a channel serves its senders first come, first served
		v.hasFloor = true
		return v, nil
	case <-ctx.Done():
		v.leave()
		return nil, context.Cause(ctx)
	}
}

// yield lets the next request in. Calls that the engine is owed come first, but
// this request does not wait for them.
func (v *visit) yield() {
	if !v.hasFloor {
		return
	}
	v.hasFloor = false
	p, engine := v.p, v.p.resolve()
	claim, owed := v.owesAsHolder(engine)
	if !owed {
		<-v.floor
		return
	}
	s := p.open(v.name)
	p.background.Go(func() {
		defer s.close()
		defer func() { <-s.floor }()
		if err := s.deliver(p.ctx, engine, claim); err != nil && p.ctx.Err() == nil {
			p.cfg.Logger.Warn("could not tell the engine of a turn yet", "session", s.name.Key, "engine", engine.id(), "error", err)
		}
	})
}

func (v *visit) leave() {
	v.yield()
	v.requests.Add(-1)
	v.close()
}

// writeIdle is [session.write] for decisions that need no step to be running.
// The caller has the floor, so a step that the log shows as running has lost its
// process or its last write.
func (s *session) writeIdle(ctx context.Context, decide decision) error {
	for range maxConflicts {
		interrupted := false
		err := s.write(ctx, func(state *projections.Session) ([]events.Event, error) {
			if interrupted = state.Step.ID != ""; interrupted {
				return turn.FailStep(state, s.p.env, "the gateway that ran the step stopped before its reply was durable"), nil
			}
			return decide(state)
		})
		if err != nil || !interrupted {
			return err
		}
	}
	return turn.Refuse(turn.CodeBusy, "", "other gateways keep claiming this session: try again")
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
