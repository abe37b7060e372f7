package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// sideCall answers a request that is no turn. It takes no place in the session's queue, and
// its writes claim nothing, so it waits for no turn and no turn waits for it.
func (p *Pipeline) sideCall(ctx context.Context, req turn.Request, client Client, a *Answer) error {
	s := p.open(req.Name.Subject())
	defer s.Close()
	s.caller = callerOf(client.Models, req.Chat)
	var reading sessions.Guard
	s.Read(func(state *projections.Session) { reading.SessionID = state.ID })
	m := s.models.Describe(req.Chat.Model)
	aside := turn.NewSideCall(p.Env, req, m.For(req))
	defer spend(&a.Timing.Model)()
	reply, err := s.callAside(ctx, reading, m, aside, func(body []byte) *watchedCall {
		a.Report = aside.Report
		return p.watch(req.Chat, body, a, client)
	})
	if errors.Is(err, engine.ErrLeaseEnded) {
		return sessions.ErrDeleted
	}
	a.Reply = reply
	return err
}
