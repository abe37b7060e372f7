package gateway

import (
	"errors"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// chatOnce answers a request that names no session. Parsed is its body.
func (g *Gateway) chatOnce(w http.ResponseWriter, r *http.Request, body []byte, parsed engine.JSON) error {
	if err := chat.CheckMessageCount(parsed.Get("messages"), g.limits.Load().Messages); err != nil {
		return err
	}
	model, _ := parsed.Get("model").Text()
	client, name, err := g.Models.Passage(model)
	switch {
	case err != nil:
		return err
	case client == nil:
		return g.translate(w, r, parsed)
	case name != "":
		body = []byte(parsed.With("model", engine.JSONString(name)))
	}
	return forward(client, w, r, "chat/completions", jsonType, body)
}

func (g *Gateway) translate(w http.ResponseWriter, r *http.Request, body engine.JSON) error {
	req, problem := chat.ParseRequest(body, g.limits.Load().Messages)
	if problem != nil {
		return problem
	}
	return g.answer(w, r, req, func(relay handlers.Relay) (*handlers.Answer, error) {
		return g.Pipeline.Translate(r.Context(), req, relay)
	})
}

// finish sends a chat stream's last chunks, and its end marker.
func (s *eventStream) finish(chunks [][]byte) error {
	for _, chunk := range append(chunks, []byte("[DONE]")) {
		if err := s.data(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (g *Gateway) models(w http.ResponseWriter, r *http.Request) error {
	if s := g.Models.Routes(); len(s.Models) == 0 {
		if client, _, _ := g.Models.Passage(""); client != nil {
			return forward(client, w, r, "models", "", nil)
		}
	}
	models, err := g.Models.Models(r.Context())
	if err != nil {
		return err
	}
	return sendJSON(w, map[string]any{"object": "list", "data": models})
}

func (g *Gateway) model(w http.ResponseWriter, r *http.Request) error {
	model, err := g.Models.Model(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return sendJSON(w, model)
}

// forward passes a request through. None of the client's headers go with it.
func forward(to *backend.Client, w http.ResponseWriter, r *http.Request, path, contentType string, body []byte) error {
	err := to.Forward(timedWriter{w}, r, path, contentType, body)
	if _, unanswered := errors.AsType[*wire.Failure](err); unanswered {
		return err
	}
	return nil // anything else means that the client has gone
}
