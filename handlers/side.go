package handlers

import (
	"context"
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// sideCall answers a request that is no turn. It takes no place in the session's queue, and
// its writes claim nothing, so it waits for no turn and no turn waits for it.
func (p *Pipeline) sideCall(ctx context.Context, req turn.Request, relay Relay, a *Answer) error {
	s := p.open(req.Name.Subject())
	defer s.close()
	var reading hold
	s.read(func(state *projections.Session) { reading.sessionID = state.ID })
	side := turn.NewSideCall(p.env, req)
	call := asideCall{
		model: req.Chat.Model,
		plan: func(state *projections.Session, l turn.Limits) ([]byte, []events.Event, error) {
			body, batch, err := side.Plan(state, l)
			a.Report = side.Report
			return body, batch, err
		},
		replied:   side.Replied,
		hideUsage: !req.Chat.WantsUsage,
		refits:    true,
	}
	if relay != nil {
		call.relay = func(chunk []byte) error { return relay(a, chunk) }
	}
	defer spend(&a.Timing.Model)()
	reply, err := s.callAside(ctx, reading, call)
	if errors.Is(err, engine.ErrLeaseEnded) {
		return errDeleted
	}
	if err == nil {
		a.Completion, a.Held, a.Usage = openai.JoinResponse(reply.Envelope, reply.Message), reply.held, reply.Usage
	}
	return err
}
