package handlers

import (
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// ChooseEngine gives a session an engine that the registry has granted, or with the zero value the
// slot's. It serves from the next turn on, on every gateway.
func (p *Pipeline) ChooseEngine(ctx context.Context, name turn.Name, own events.OwnEngine) error {
	err := p.change(ctx, name, func(state *projections.Session) ([]events.Event, error) {
		if !state.Exists() && own.ID == "" {
			return nil, sessions.NotFound(name)
		}
		return turn.ChooseEngine(state, p.Env, name, own), nil
	})
	if err == nil { // an engine is resolved from the projections, which may lag on another gateway
		p.Announce(ctx, name.Subject())
	}
	return err
}

// choose has the registry pick the engine for an operation, and notes it if the session has lost its own.
func (s *session) choose(ctx context.Context, tenant, began string) (registry.Choice, error) {
	var own events.OwnEngine
	s.Read(func(state *projections.Session) { own = state.Engine })
	choice, err := s.p.cfg.Engines.Resolve(ctx, tenant, own, began)
	choice, err = s.withOwnCause(tenant, choice, err)
	if choice.Revoked {
		s.Read(func(state *projections.Session) {
			noted := slices.ContainsFunc(s.Notes, func(note events.Event) bool {
				_, is := note.Data.(*events.EngineRevoked)
				return is
			})
			if !noted && state.Engine == own {
				s.Notes = append(s.Notes, s.p.Event(&events.EngineRevoked{Engine: own}))
			}
		})
	}
	return choice, err
}
