package handlers

import (
	"cmp"
	"context"

	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// Passage returns the client to pass a request with no session to, and the name that
// the model has there, if that differs. The client is nil for a backend that speaks
// another API, which takes [Pipeline.Translate].
func (p *Pipeline) Passage(model string) (client *provider.Client, name string, err error) {
	limits, err := p.settings().route(model)
	if backend := p.backend(limits.Target); err == nil && backend.API() == provider.APIOpenAI {
		client, _ = backend.(*provider.Client)
	}
	return client, limits.Target.Name, err
}

// InferencePassage is like [Pipeline.Passage] for one of [provider.InferenceRoutes]. Those
// are never translated, so it refuses a backend that cannot have them.
func (p *Pipeline) InferencePassage(route, model string) (client *provider.Client, name string, err error) {
	limits, err := p.settings().route(model)
	if err != nil {
		return nil, "", err
	}
	backend := p.backend(limits.Target)
	client, overHTTP := backend.(*provider.Client)
	if !overHTTP || !client.HasInferenceRoutes() {
		return nil, "", turn.Refuse(turn.CodeUnsupported, "model",
			"the backend of the model %.80q (%s) serves only chat: %s needs a server with the api openai or responses",
			model, cmp.Or(limits.Target.Backend, backend.Name()), route)
	}
	return client, limits.Target.Name, nil
}

// Translate answers a request with no session, and stores nothing. Relay is nil unless
// the client wants a stream.
func (p *Pipeline) Translate(ctx context.Context, chat *openai.Request, relay func([]byte) error) (*provider.Reply, error) {
	limits := p.limits(chat.Model)
	if err := p.checkServed(chat); err != nil {
		return nil, err
	}
	body, err := turn.Translate(chat, limits)
	if err != nil {
		return nil, err
	}
	req := provider.Request{Body: body, Relay: relay, HideUsage: !chat.WantsUsage}
	return p.askModel(ctx, modelCall{Request: req, model: chat.Model, target: limits.Target})
}
