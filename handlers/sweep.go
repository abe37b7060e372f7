package handlers

import (
	"context"
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Sweep starts to finish the work that no request will, an earlier process's too.
func (p *Pipeline) Sweep(ctx context.Context) error {
	return p.Store.Sweep(ctx, &chores{p, make([]backlog, len(p.Journal)), p.Now()})
}

// chores implements [sessions.Chores].
type chores struct {
	p        *Pipeline
	backlogs []backlog
	began    time.Time
}

func (p *Pipeline) overdue(head *projections.Head) turn.Overdue {
	isReady := func(engineID string) bool {
		_, ready := p.cfg.Engines.Ready(engineID, tenantOf(head))
		return ready
	}
	selected, _ := p.cfg.Engines.EngineOf(head.Engine)
	return turn.Overdue{
		Env: p.Env, TurnIdle: p.settings().TurnIdleTimeout, Quiet: p.settings().IdleFlush,
		Selected: selected, Ready: isReady, Alive: p.Alive,
	}
}

func (c *chores) Due(head *projections.Head) bool {
	_, hasSpentKey := c.p.stillHeld(head, c.began)
	return hasSpentKey || c.p.overdue(head).Due(head)
}

func (c *chores) Finish(open *sessions.Session) (backOff bool) {
	s, ctx := &session{Session: open, p: c.p}, c.p.Context()
	err := s.endOverdue(ctx)
	if err == nil {
		err = errors.Join(s.deliverPending(ctx), s.SaveNotes(ctx), s.releaseKeys(ctx, c.began))
	}
	s.report("finish a session's work", err)
	// A quarantine is a wait of its own, and its end should not be followed by another.
	return err != nil && len(s.enginesBehind()) > 0
}

// endOverdue asks other hosts and the registry first, since a decision must not wait for them.
func (s *session) endOverdue(ctx context.Context) error {
	var head projections.Head
	err := s.View(ctx, func(state *projections.Session) error {
		head = state.Head
		return nil
	})
	if err != nil {
		return err
	}
	rules, owed, abandoned := s.p.overdue(&head), "", map[string]bool{}
	if rules.IsIdle(&head) {
		owed = s.p.owedEngine(ctx, turn.Name{Tenant: head.Tenant, Key: head.Key}).Owed
	}
	for _, lease := range head.Leases {
		abandoned[lease.ID] = s.p.Abandoned(ctx, lease)
	}
	return s.Write(ctx, sessions.Idle, func(state *projections.Session) ([]events.Event, error) {
		for _, notice := range state.Notices {
			if why := rules.WhyGiveUp(notice); why != "" {
				s.p.cfg.Logger.Error("gave up a call that an engine was owed", "engine", notice.Engine, "operation", notice.Method, "reason", why)
			}
		}
		batch := rules.End(state, abandoned, func(child projections.Child) bool { return s.p.childExists(state.Tenant, child) })
		if owed != "" && rules.IsIdle(&state.Head) {
			batch = append(batch, turn.Abandon(state, s.p.Env, owed)...)
		}
		return batch, nil
	})
}

func (c *chores) Expires() bool { return c.p.settings().Retention > 0 }

func (c *chores) Expire(head *projections.Head) error {
	if !c.outlived(head) {
		return nil
	}
	if err := c.p.deleteIf(c.p.Context(), turn.Name{Tenant: head.Tenant, Key: head.Key}, c.outlived); !isRefusal(err) {
		return err
	}
	return nil // it is busy, or gone
}

// outlived spares a damaged session, whose last activity is unknown.
func (c *chores) outlived(head *projections.Head) bool {
	return c.Expires() && c.p.Now().Sub(head.Updated) > c.p.settings().Retention && head.Damage == "" && head.Step.ID == "" && len(head.Leases) == 0
}
