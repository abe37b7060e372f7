package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Served names the engine that served a request.
type Served struct {
	Engine string
	// Degraded says why legacy stood in, if it did.
	Degraded string
}

// serving is the engine that serves an operation.
type serving struct {
	registry.Choice
	// follower, if set, says why the engine only follows this step: it is told of
	// everything, and the prompt is built as legacy would.
	follower string
}

func (e serving) served() Served {
	if e.follower != "" {
		return Served{engine.LegacyID, e.follower}
	}
	return Served{e.ID(), e.Degraded}
}

func (e serving) forStep() turn.Engine {
	served := e.served()
	forStep := turn.Engine{ID: served.Engine, Selected: e.Owed, Degraded: served.Degraded}
	if info := e.Info(); e.follower == "" {
		forStep.OwnsCompaction, forStep.ShapesOpenTurn, forStep.Tools = info.OwnsCompaction, info.ShapesOpenTurn, info.Tools
	}
	return forStep
}

// stateless says that calls change nothing in the engine, so they need neither a
// claim nor their place in the session's order.
func (e serving) stateless() bool { return e.ID() == engine.LegacyID }

func (e serving) accepts(param engine.HostParam) bool {
	accepted := e.Info().AcceptedHostParams
	return accepted == nil || slices.Contains(accepted, param)
}

// promptCapabilities holds what a backend needs for an engine to shape its prompts.
var promptCapabilities = map[engine.Operation]engine.Capability{
	engine.OperationAgentRun: engine.CanAssemble, engine.OperationManualCompact: engine.CanCompact,
}

// resolve picks the engine for an operation, and checks what it requires of the
// model's backend for that. The empty model is the session's last. An operation that
// continues the open turn stays with that turn's engine.
func (v *visit) resolve(ctx context.Context, operation engine.Operation, model string, continues bool) (serving, error) {
	began, err := v.turnEngine(ctx, continues)
	if err != nil {
		return serving{}, err
	}
	choice, err := v.choose(ctx, v.name.Tenant, began)
	if q := choice.Quarantined; q != nil {
		failed := v.p.Event(&events.EngineFailed{Engine: q.Engine, Operation: q.Operation, Cause: q.Cause, Quarantined: true})
		v.Read(func(*projections.Session) { v.Notes = append(v.Notes, failed) })
	}
	if err != nil {
		return serving{}, sessions.Unavailable(err)
	}
	e := serving{Choice: choice}
	model = cmp.Or(model, v.lend(e, sessions.Guard{}).model)
	m := v.models.Describe(model)
	if err := checkRequirements(e.Info(), operation, m); err != nil {
		return e, err
	}
	needed, builds := promptCapabilities[operation]
	if builds && !e.stateless() && !m.Can(needed) {
		e.follower = fmt.Sprintf("the backend %s lacks %s, so the engine %s only follows the conversation", m.Backend, needed, e.ID())
	}
	return e, nil
}

// turnEngine returns the engine of the open turn's latest prompt, if that is wanted.
func (s *session) turnEngine(ctx context.Context, wanted bool) (id string, err error) {
	err = s.Glance(ctx, func(state *projections.Session) error {
		if last := state.TurnPrompt(state.Version); wanted && last != nil && last.Turn == state.Turn.ID {
			id = last.Plan.Engine
		}
		return nil
	})
	return id, err
}

// owedEngine is [visit.resolve] for an operation that makes no call itself, and so
// cannot fail for want of an engine.
func (p *Pipeline) owedEngine(ctx context.Context, name turn.Name) serving {
	s := p.open(name.Subject())
	defer s.Close()
	_ = s.Glance(ctx, func(*projections.Session) error { return nil }) // the operation's write reports a failure
	choice, _ := s.choose(ctx, name.Tenant, "")
	return serving{Choice: choice}
}

// tenantOf also knows a deleted session's tenant, for as long as engines are owed calls about it.
func tenantOf(head *projections.Head) string {
	if !head.Exists() && len(head.Notices) > 0 {
		return head.Notices[0].Tenant
	}
	return head.Tenant
}

// checkRequirements fails closed: an engine that would misbehave on this backend
// must not be replaced by legacy without its user knowing.
func checkRequirements(info engine.Info, operation engine.Operation, m turn.Model) error {
	required := info.HostRequirements[operation]
	missing := slices.DeleteFunc(slices.Clone(required.RequiredCapabilities), m.Can)
	if len(missing) == 0 {
		return nil
	}
	message := fmt.Sprintf("the context engine %q needs %q for %s, which the backend %s does not have.", info.ID, missing, operation, m.Backend)
	if required.UnsupportedMessage != "" {
		message += " " + required.UnsupportedMessage
	}
	return turn.Refuse(turn.CodeUnsupported, "", "%s", message)
}

// engineFailure is a failed call that legacy can stand in for.
type engineFailure struct { //nolint:errname // it reads better at the places that ask for it
	reason string
	// sound says that the engine is not broken, so strict mode has no objection.
	sound bool
}

func (f *engineFailure) Error() string { return f.reason }

// withFallback calls do, and if the engine fails in it, puts legacy in e and calls do again.
func (p *Pipeline) withFallback(e *serving, do func() error) error {
	err := do()
	failure, failed := errors.AsType[*engineFailure](err)
	if !failed {
		return err
	}
	choice, err := p.cfg.Engines.StandIn(e.Choice, failure.reason, !failure.sound)
	if err != nil {
		return sessions.Unavailable(err)
	}
	*e = serving{Choice: choice}
	return do()
}
