package conformance

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// checkBackground plays a turn while maintain waits for the model.
func checkBackground(ctx context.Context, t *trial) error {
	if !t.client.Has(protocol.Maintain) || t.client.Info().TurnMaintenanceMode != engine.Background {
		return skip("it has no background maintenance")
	}
	s := t.session()
	s.maintenanceHeld = true
	if err := s.play(ctx, longHistory); err != nil {
		return err
	}
	asked, answer, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	ask := sync.OnceFunc(func() { close(asked) })
	s.duringMaintenance = func(ctx context.Context) {
		ask()
		select {
		case <-answer:
		case <-ctx.Done():
		}
	}
	req := s.maintenance()
	req.Timeout *= 2 // a call that waits for maintain has to miss its deadline first
	go func() {
		_, err := deliver[engine.MaintainResult](ctx, s, req)
		done <- err
	}()
	select {
	case err := <-done: // it needs no model
		return err
	case <-asked:
	}
	turnErr := s.play(ctx, 1)
	close(answer)
	err := <-done
	switch {
	case turnErr != nil:
		return fmt.Errorf("while maintain waited for the model, %w. Turns go on beside background maintenance: hold no lock across a model call", turnErr)
	case err != nil:
		return while("with a turn accepted meanwhile", err)
	}
	return s.showsNothingTwice(ctx, "after a turn during maintenance")
}

func checkSubagents(ctx context.Context, t *trial) error {
	if !t.client.Has(protocol.PrepareSubagentSpawn) && !t.client.Has(protocol.OnSubagentEnded) {
		return skip("it has no sub-agent hooks")
	}
	parent, err := t.played(ctx, 1)
	if err != nil {
		return err
	}
	parent.twice = true
	for _, life := range []struct {
		mode engine.ContextMode
		end  engine.EndReason // empty for a child that fails to start
	}{
		{engine.Fork, ""},
		{engine.Fork, engine.EndCompleted},
		{engine.Isolated, engine.EndDeleted},
		{engine.Isolated, engine.EndReleased},
		{engine.Isolated, engine.EndSwept},
	} {
		if err := parent.spawn(ctx, t.session(), life.mode, life.end); err != nil {
			return while(fmt.Sprintf("for a child with the contextMode %q", life.mode), err)
		}
	}
	return while("after its children ended", parent.play(ctx, 1))
}

// spawn takes a child from its preparation to its rollback or its end.
func (s *session) spawn(ctx context.Context, child *session, mode engine.ContextMode, end engine.EndReason) (err error) {
	family := engine.Subagent{ParentSessionKey: s.key, ParentSessionID: s.id(), ChildSessionKey: child.key, ChildSessionID: child.id()}
	var prepared engine.SubagentPreparation
	if s.client.Has(protocol.PrepareSubagentSpawn) {
		params := engine.SubagentSpawnParams{Call: s.keyed(), Subagent: family, ContextMode: mode, TTLMillis: time.Hour.Milliseconds()}
		if prepared, err = send[engine.SubagentPreparation](ctx, s, s.request(protocol.PrepareSubagentSpawn, params)); err != nil {
			return err
		}
	}
	if end == "" {
		if prepared.Rollback != "" {
			params := engine.SubagentRollbackParams{Call: s.keyed(), Subagent: family, Rollback: prepared.Rollback}
			_, err = send[struct{}](ctx, s, s.request(protocol.RollbackSubagentSpawn, params))
		}
		return err
	}
	if mode == engine.Fork {
		child.log.accept(s.log.entries())
	}
	if err = child.play(ctx, 1); err == nil && s.client.Has(protocol.OnSubagentEnded) {
		params := engine.SubagentEndedParams{Call: s.keyed(), Subagent: family, Reason: end}
		_, err = send[struct{}](ctx, s, s.request(protocol.OnSubagentEnded, params))
	}
	return err
}

func checkDeletion(ctx context.Context, t *trial) error {
	if !t.client.Has(protocol.OnSessionDeleted) {
		return skip("it has no onSessionDeleted")
	}
	gone, err := t.played(ctx, 1)
	if err != nil {
		return err
	}
	gone.twice = true
	if err := gone.delete(ctx); err != nil {
		return err
	}
	return while("for a session that it has stored nothing of", t.session().delete(ctx))
}
