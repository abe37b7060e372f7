package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/sessions"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// maxJitter bounds what is added to a wait, so that sessions refused together do not return together.
const maxJitter = 250 * time.Millisecond

// complete calls the model, in a span that follows OpenTelemetry's GenAI conventions.
func (p *Pipeline) complete(ctx context.Context, models Models, sessionID string, m turn.Model, call wire.Call) (wire.Reply, error) {
	ctx, span := p.startModelSpan(ctx, sessionID, m, call.Model)
	reply, err := models.Complete(ctx, m.Target, call)
	if err == nil && span.IsRecording() {
		span.SetAttributes(describeReply(reply)...)
	}
	endSpan(span, err)
	return reply, err
}

func (p *Pipeline) backOff(ctx context.Context, wait time.Duration) error {
	return p.Sleep(ctx, wait+time.Duration(p.Pick(int(min(wait/2, maxJitter))+1)))
}

// watchedCall is a call whose client may be sent a stream.
type watchedCall struct {
	wire.Call
	// seen is the text that the client has been sent. Relayed says that it has been sent
	// anything, and gone that it has stopped reading.
	seen          strings.Builder
	relayed, gone bool
}

func (p *Pipeline) watch(req *wire.Request, body []byte, a *Answer, client Client) *watchedCall {
	c := &watchedCall{Call: wire.Call{Model: req.Model, Body: body, Client: req, Unique: p.NewID()}}
	if client.Calling != nil {
		client.Calling(a)
	}
	if client.Relay != nil {
		c.Relay = func(e wire.Event, text string) error {
			err := client.Relay(e)
			c.relayed, c.gone = true, err != nil
			if err == nil {
				c.seen.WriteString(text)
			}
			return err
		}
	}
	return c
}

// measure gives a call the counts of its logged prompt, whose id is as in [projections.Session.FindPrompt].
func (s *session) measure(call *wire.Call, prompt string) {
	s.Read(func(state *projections.Session) {
		if p, err := state.FindPrompt(prompt); err == nil && p.ClientTokens != nil {
			call.Tokens, call.ClientTokens = p.Plan.Tokens.Total(), *p.ClientTokens
		}
	})
}

// callAside drives a call that is no step of a turn, and logs each attempt. Prepare takes its body.
func (s *session) callAside(ctx context.Context, h sessions.Guard, m turn.Model, aside *turn.Aside, prepare func([]byte) *watchedCall) (wire.Reply, error) {
	if m.Unserved != nil {
		return wire.Reply{}, m.Unserved
	}
	for {
		var body []byte
		var batch []events.Event
		err := s.Write(ctx, h, func(state *projections.Session) (_ []events.Event, err error) {
			body, batch, err = aside.Plan(state)
			return batch, err
		})
		if err != nil {
			return wire.Reply{}, err
		}
		call := prepare(body)
		s.measure(&call.Call, batch[len(batch)-1].ID)
		reply, err := s.p.complete(ctx, s.models, h.SessionID, m, call.Call)
		if err == nil {
			err = s.Write(ctx, h, func(state *projections.Session) ([]events.Event, error) { return aside.Replied(state, reply), nil })
			s.models.Learn(call.Model, aside.Report.Lesson)
			return reply, err
		}
		failure, failed := errors.AsType[*wire.Failure](err)
		if !failed {
			return reply, err
		}
		logged, wait, again := aside.Failed(failure, call.relayed)
		s.models.Learn(call.Model, aside.Report.Lesson)
		if err := s.Record(ctx, h, logged); err != nil || !again {
			return reply, cmp.Or(err, error(failure))
		}
		if err := s.p.backOff(ctx, wait); err != nil {
			return reply, err
		}
	}
}

// callModel is [session.callAside] for the summariser and the engine, whose replies no client gets.
// They would take the reply to a prompt that was cut for one to all of it, so that is an overflow.
func (rt *runtime) callModel(ctx context.Context, name string, m turn.Model, aside *turn.Aside) (wire.Reply, error) {
	if rt.streams {
		aside.Stream()
	}
	reply, err := rt.callAside(ctx, rt.guard, m, aside, func(body []byte) *watchedCall {
		return &watchedCall{Call: wire.Call{Model: name, Body: body}}
	})
	if err == nil && aside.Cut {
		return wire.Reply{}, wire.Failf(wire.KindOverflow, "the server seems to have read only %d tokens of the prompt", reply.Usage.Input)
	}
	return reply, err
}

// completionModel picks the model for an engine's own call. An engine spends the
// operator's credentials only on models that the operator or the session has named.
func (rt *runtime) completionModel(wanted string) (string, error) {
	describe, named := rt.models.Describe, append(rt.summaryModels(), rt.model)
	if wanted == "" {
		able := slices.IndexFunc(named, func(name string) bool { return describe(name).Can(engine.CanComplete) })
		wanted = named[max(able, 0)]
	}
	allowed := func(name string) bool { return describe(name).Listed || slices.Contains(named, name) }
	// Engines written for OpenClaw name a model as provider/model.
	if _, model, _ := strings.Cut(wanted, "/"); model != "" && !allowed(wanted) && allowed(model) {
		wanted = model
	}
	if !allowed(wanted) {
		return "", fmt.Errorf("the model %.80q is not the session's, the summary model, or one under models in the config file", wanted)
	}
	// These are no fault of the engine's, which serves other backends too.
	for _, name := range []string{cmp.Or(rt.model, wanted), wanted} {
		if m := describe(name); !m.Can(engine.CanComplete) {
			return "", fmt.Errorf("%w: the backend %s lacks %s", engine.ErrModelFailed, m.Backend, engine.CanComplete)
		}
	}
	if err := describe(wanted).Unserved; err != nil {
		return "", fmt.Errorf("%w: %w", engine.ErrModelFailed, err)
	}
	return wanted, nil
}

// Complete implements [engine.Runtime].
func (rt *runtime) Complete(ctx context.Context, req engine.CompleteRequest) (_ engine.Completion, err error) {
	defer rt.serving(&err)()
	defer func() {
		if ctx.Err() == nil {
			rt.p.completions.note(rt.engine.ID(), err, rt.p.Now(), rt.source())
		}
	}()
	if req.Model, err = rt.completionModel(req.Model); err != nil {
		return engine.Completion{}, err
	}
	rt.models.Discover(ctx, req.Model)
	m := rt.models.Describe(req.Model)
	aside, err := turn.NewEngineCall(rt.p.Env, rt.engine.ID(), m.Limits, req)
	if err != nil {
		return engine.Completion{}, err
	}
	reply, err := rt.callModel(ctx, req.Model, m, aside)
	if _, failed := errors.AsType[*wire.Failure](err); failed {
		err = fmt.Errorf("%w: %w", engine.ErrModelFailed, err)
	}
	return engine.Completion{
		Text: reply.Message.Text(), Model: req.Model, StopReason: reply.Ending(),
		Usage: engine.Usage{InputTokens: reply.Usage.Input, OutputTokens: reply.Usage.Output},
	}, err
}

// Translate answers a request with no session, and stores nothing. Its client must have models.
func (p *Pipeline) Translate(ctx context.Context, req *wire.Request, client Client) (*Answer, error) {
	client.Models.Discover(ctx, req.Model)
	a, m := &Answer{}, client.Models.Describe(req.Model)
	if err := m.Check(req); err != nil {
		return a, err
	}
	var refused wire.Refusals
	for {
		body, losses, err := turn.Translate(req, m.For(turn.Request{Chat: req}))
		if err != nil {
			return a, err
		}
		a.Losses = losses
		call := p.watch(req, body, a, client)
		a.Reply, err = p.complete(ctx, client.Models, "", m, call.Call)
		if err == nil {
			client.Models.Learn(req.Model, turn.Lesson{Refused: refused})
		}
		// The translation may have made the field, so the client cannot be left to take it out.
		if failure, failed := errors.AsType[*wire.Failure](err); !failed || call.relayed || !m.Adapt(failure, &refused) {
			return a, err
		}
	}
}
