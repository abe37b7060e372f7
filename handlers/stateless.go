package handlers

import (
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
