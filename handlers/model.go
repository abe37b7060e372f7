package handlers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/render"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// modelReply is a model's answer in the engine's terms.
type modelReply struct {
	turn.Reply
	finishReason string
	// held is the end of a stream, which the client gets once the reply is durable.
	held [][]byte
}

// modelCall is a request, with whom it is for and where it goes.
type modelCall struct {
	provider.Request
	sessionID, model string
	target           turn.Target
}

// complete calls the model. A reply that cannot be stored is the provider's failure.
func (p *Pipeline) complete(ctx context.Context, call modelCall) (modelReply, error) {
	raw, err := p.askModel(ctx, call)
	if err != nil {
		return modelReply{}, err
	}
	reply := modelReply{finishReason: raw.FinishReason, held: raw.Held}
	reply.Usage = events.Usage{Input: raw.PromptTokens, Output: raw.CompletionTokens}
	if reply.Message, reply.Envelope, err = openai.SplitResponse(raw.Completion); err != nil {
		return modelReply{}, &provider.Error{
			Kind: provider.KindCut, Status: http.StatusBadGateway, Message: "the upstream's reply cannot be read: " + err.Error(),
		}
	}
	reply.Message = render.Keep(call.target.Renderer, call.Body, reply.Message)
	return reply, nil
}

// callAsideOnce is one attempt of [session.callAside].
func (s *session) callAsideOnce(ctx context.Context, h hold, call asideCall) (modelReply, error) {
	if _, err := s.p.settings().route(call.model); err != nil {
		return modelReply{}, err
	}
	limits := s.p.limits(call.model)
	var body []byte
	var prompt string
	err := s.writeUnder(ctx, h, func(state *projections.Session) (batch []events.Event, err error) {
		if body, batch, err = call.plan(state, limits); err == nil {
			prompt = batch[len(batch)-1].ID
		}
		return batch, err
	})
	if err != nil {
		return modelReply{}, err
	}
	req := provider.Request{Body: body, Relay: call.relay, HideUsage: call.hideUsage}
	reply, err := s.p.complete(ctx, modelCall{req, h.sessionID, call.model, limits.Target})
	var outcome events.Data = call.replied(prompt, reply.Reply)
	if failure, failed := errors.AsType[*provider.Error](err); failed {
		outcome = turn.FailureEvent(prompt, failure)
	} else if err != nil {
		return reply, err
	}
	return reply, cmp.Or(s.record(ctx, h, outcome), err)
}

// completionModel picks the model for an engine's own call. An engine spends the
// operator's credentials only on models that the operator or the session has named.
func (rt *runtime) completionModel(wanted string) (string, error) {
	named := append(rt.summaryModels(), rt.model)
	if i := slices.IndexFunc(named, func(m string) bool { return rt.p.can(m, engine.CanComplete) }); wanted == "" {
		wanted = named[max(i, 0)]
	}
	if _, listed := rt.p.settings().Model(wanted); !listed && !slices.Contains(named, wanted) {
		return "", fmt.Errorf("the model %.80q is not the session's, the summary model, or one under models in the config file", wanted)
	}
	// These are no fault of the engine's, which serves other backends too.
	for _, model := range []string{cmp.Or(rt.model, wanted), wanted} {
		if _, backend := rt.p.backendOf(model); !rt.p.can(model, engine.CanComplete) {
			return "", fmt.Errorf("%w: the backend %s lacks %s", engine.ErrModelFailed, backend, engine.CanComplete)
		}
	}
	if _, err := rt.p.settings().route(wanted); err != nil {
		return "", fmt.Errorf("%w: %w", engine.ErrModelFailed, err)
	}
	return wanted, nil
}

// Complete implements [engine.Runtime].
func (rt *runtime) Complete(ctx context.Context, req engine.CompleteRequest) (_ engine.Completion, err error) {
	defer rt.serving(&err)()
	if req.Model, err = rt.completionModel(req.Model); err != nil {
		return engine.Completion{}, err
	}
	reply, err := rt.callModel(ctx, req.Model, func(state *projections.Session, limits turn.Limits) ([]byte, []events.Event, error) {
		return turn.PlanCompletion(state, rt.p.env, rt.engine.ID(), limits, req)
	})
	if _, failed := errors.AsType[*provider.Error](err); failed {
		err = fmt.Errorf("%w: %w", engine.ErrModelFailed, err)
	}
	return engine.Completion{
		Text: reply.Message.Text(), Model: req.Model, StopReason: reply.finishReason,
		Usage: engine.Usage{InputTokens: reply.Usage.Input, OutputTokens: reply.Usage.Output},
	}, err
}
