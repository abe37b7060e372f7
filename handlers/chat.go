package handlers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Answer is what has come of a chat request so far.
type Answer struct {
	turn.Report
	Served
	// SessionKey is that of the session which the request went to.
	SessionKey string
	// Replayed says that the reply is the one stored under the request's key.
	Replayed bool
	Timing   Timing
	// Reply is set once it is durable. A stored one has only its message and envelope.
	Reply wire.Reply
}

// Timing says where a request's time went.
type Timing struct{ Queue, Assemble, Compact, Model, Log time.Duration }

// Client is the one that a request comes from. Any of its fields may be nil.
type Client struct {
	// Models takes the place of the host's for the request, and for the summaries that it leads to.
	Models Models
	// Calling is given the answer before each call to the model, when it has all but its reply.
	Calling func(*Answer)
	// Relay sends one event of the reply. It is set if the client wants a stream.
	Relay func(wire.Event) error
	// Hold makes room in memory for each session that the request is about to load, or refuses it.
	Hold func(subject string) (leave func(), _ error)
}

// holding calls use while there is room for the session.
func (c Client) holding(subject string, use func() error) error {
	if c.Hold != nil {
		leave, err := c.Hold(subject)
		if err != nil {
			return err
		}
		defer leave()
	}
	return use()
}

// maxDetours bounds how often one request is sent on to another session. Each race for a
// session that it loses is one that another request has won.
const maxDetours = 256

// Chat answers one request to a session. A request whose name has no key is found by its
// history. The answer describes a failure too, as far as the request got.
func (p *Pipeline) Chat(ctx context.Context, req turn.Request, client Client) (*Answer, error) {
	a := &Answer{}
	client.Models = cmp.Or(client.Models, p.cfg.Models(req.Name.Tenant))
	if req.Chat.Referrer != nil {
		var err error
		if req, err = p.resolve(ctx, req, client); err != nil {
			return a, err
		}
	}
	req = req.Read()
	if err := req.Check(); err != nil {
		return a, err
	}
	if req.Command() == nil {
		if err := client.Models.Describe(req.Chat.Model).Check(req.Chat); err != nil {
			return a, err
		}
	}
	client.Models.Discover(ctx, req.Chat.Model)
	req.HasChild = func(sessionID, mark string) bool { return p.hasChild(ctx, sessionID, mark) }
	unnamed := req.Name.Key == ""
	for range maxDetours {
		var err error
		if unnamed {
			if req, err = p.find(ctx, req, client); err != nil {
				return a, err
			}
		}
		a.SessionKey = req.Name.Key
		var route turn.Route
		err = client.holding(req.Name.Subject(), func() (err error) {
			if route, err = p.serve(ctx, req, client, a); err == nil && route == turn.RouteSide {
				err = p.sideCall(ctx, req, client, a)
			}
			return err
		})
		switch {
		case err != nil || route == turn.RouteTurn || route == turn.RouteSide:
			return a, err
		case route == turn.RouteChild:
			req.Parent, req.History, req.Identified, unnamed = req.Name.Key, turn.HistoryFull, false, true
		}
	}
	return a, errContended
}

var errContended = turn.Refuse(turn.CodeBusy, "", "other requests keep changing this session: try again")

// serve answers a request that is a turn of the session that it names, and otherwise returns its route.
func (p *Pipeline) serve(ctx context.Context, req turn.Request, client Client, a *Answer) (turn.Route, error) {
	if req.Parent != "" {
		if err := p.adopt(ctx, req); err != nil {
			return turn.RouteTurn, err
		}
	}
	command := req.Command()
	if command == nil {
		if route, err := p.routeAhead(ctx, req); err != nil || route != turn.RouteTurn {
			return route, err
		}
	}
	queued := spend(&a.Timing.Queue)
	v, err := p.enter(ctx, req.Name)
	if err != nil {
		return turn.RouteTurn, err
	}
	defer v.leave()
	queued()
	v.caller = callerOf(client.Models, req.Chat)
	if command != nil {
		return turn.RouteTurn, v.runCommand(ctx, req, command, a)
	}
	route, err := v.takeTurn(ctx, req, client, a)
	if err == nil && a.Committed && req.Parent != "" {
		p.completeChild(ctx, req, a.SessionID)
	}
	return route, err
}

// routeAhead routes a request before it queues, if it would have to wait. The step that it then
// starts routes it again, on the session as it is by that time.
func (p *Pipeline) routeAhead(ctx context.Context, req turn.Request) (turn.Route, error) {
	s := p.open(req.Name.Subject())
	defer s.Close()
	route := turn.RouteTurn
	err := s.Glance(ctx, func(state *projections.Session) error {
		if !s.IsBusy() {
			return nil
		}
		if err := req.Within(state); err != nil {
			return err
		}
		receipt, err := s.Receipt(ctx, req.Key)
		if err == nil && receipt == (projections.Receipt{}) {
			route = req.Route(state, p.Now())
		}
		return err
	})
	return route, err
}

func (v *visit) takeTurn(ctx context.Context, req turn.Request, client Client, a *Answer) (turn.Route, error) {
	e, err := v.resolve(ctx, engine.OperationAgentRun, req.Chat.Model, req.Continues())
	if err != nil {
		return turn.RouteTurn, err
	}
	a.Served = e.served()
	// A step that keeps losing the race for its first write claims before it assembles.
	const optimisticAttempts = 2
	for attempt := range sessions.MaxConflicts {
		run := &stepRun{visit: v, engine: &e, req: req, client: client, answer: a, claimFirst: attempt >= optimisticAttempts}
		err = run.run(ctx)
		switch {
		case errors.Is(err, errOvertaken):
			continue
		case run.route != turn.RouteTurn:
			a.Served = Served{}
		case err == nil:
			v.awaitMaintenance(ctx, e)
		}
		return run.route, err
	}
	return turn.RouteTurn, errContended
}

// replay fills in the answer to a request from the frame with that version.
func (s *session) replay(ctx context.Context, version uint64, req turn.Request, a *Answer) error {
	frame, err := s.Frame(ctx, version)
	if err != nil {
		return err
	}
	stored, found := a.take(req.Chat, since(frame.Events, req.Key))
	switch {
	case !found:
		return turn.Refuse(turn.CodeDeleted, "Idempotency-Key", "the session has been deleted, and the stored reply with it")
	case stored != nil && stored.API != wire.LoggedName(req.Chat.API):
		return turn.Refuse(turn.CodeKeyConflict, "Idempotency-Key", "the idempotency key was used for a request in another API")
	}
	a.Replayed = true
	return s.Look(ctx, func(state *projections.Session) error {
		if err := state.ReachesFrame(version); err != nil {
			return err
		}
		if stored != nil && state.Literal(stored.Repeated) != nil {
			a.Reply.Repeated = state.Literal(stored.Repeated).Value
		}
		if prompt := state.TurnPrompt(version); prompt != nil && prompt.Turn == a.TurnID {
			plan := prompt.Plan
			a.Served, a.Losses = Served{plan.Engine, plan.Degraded}, turn.LossesOf(plan)
		}
		return nil
	})
}

// since passes over the replies to earlier requests, which a restored session has in the same frame.
func since(batch []events.Event, key string) []events.Event {
	for i, e := range slices.Backward(batch) {
		admitted, _ := e.Data.(*events.Admitted)
		command, _ := e.Data.(*events.CommandAnswered)
		side, _ := e.Data.(*events.Replied)
		if admitted != nil && admitted.Key == key || command != nil && command.Key == key || side != nil && side.Key == key && key != "" {
			return batch[i:]
		}
	}
	return batch
}

// take finds the reply among a frame's events. A first answer and its replays
// all come from here, so they are the same bytes. The event is nil for a command's.
func (a *Answer) take(req *wire.Request, batch []events.Event) (_ *events.Replied, found bool) {
	for _, e := range batch {
		switch d := e.Data.(type) {
		case *events.Replied:
			if d.Prompt == "" && !d.Hidden || d.Key != "" {
				a.Reply.Message, a.Reply.Envelope = turn.ReplyOf(d), d.Response
				return d, true
			}
		case *events.CommandAnswered:
			a.Reply, a.TurnID = wire.TextReply(req, e.ID, d.Answer, e.Time()), e.ID
			return nil, true
		}
	}
	return nil, false
}

// spend adds the time until its result is called to total.
func spend(total *time.Duration) (done func()) {
	start := time.Now()
	return func() { *total += time.Since(start) }
}
