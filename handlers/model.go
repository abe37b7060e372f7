package handlers

import (
	"context"
	"net/http"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// modelReply is a model's answer in the engine's terms.
type modelReply struct {
	turn.Reply
	finishReason string
	// held is the end of a stream, which the client gets once the reply is durable.
	held [][]byte
}

// complete calls the model. A reply that cannot be stored is the provider's failure.
func (p *Pipeline) complete(ctx context.Context, req provider.Request) (modelReply, error) {
	raw, err := p.cfg.Model.Complete(ctx, req)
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
	return reply, nil
}
