package gateway

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// chatOnce answers a request that names no session. Parsed is its body.
func (g *Gateway) chatOnce(w http.ResponseWriter, r *http.Request, api wire.API, body []byte, parsed engine.JSON) error {
	if api != responses.API {
		if err := wire.CheckCount("messages", parsed.Get("messages"), g.limits.Load().Messages); err != nil {
			return err
		}
	}
	return g.passOr(w, r, api, "", body, parsed, func(req *wire.Request) error {
		return g.answer(w, r, req, func(client handlers.Client) (*handlers.Answer, error) {
			return g.Pipeline.Translate(r.Context(), req, client)
		})
	})
}

// countTokens stores nothing, whatever the base URL. A backend of another API gets the host's estimate.
func (g *Gateway) countTokens(w http.ResponseWriter, r *http.Request) error {
	body, err := g.readBody(w, r)
	if err != nil {
		return err
	}
	parsed, err := parseObject(body)
	if err != nil {
		return err
	}
	return g.passOr(w, r, anthropic.API, backend.CountPath, body, parsed, func(req *wire.Request) error {
		return sendJSON(w, map[string]int{"input_tokens": turn.Count(req)})
	})
}

// passOr passes a request through if its backend speaks its API, and otherwise gives it to translate.
// The empty path is the one at which models are called.
func (g *Gateway) passOr(w http.ResponseWriter, r *http.Request, api wire.API, path string, body []byte, parsed engine.JSON, translate func(*wire.Request) error) error {
	model := wire.TextOf(parsed.Get("model"))
	client, name, err := g.modelsAs(r, api, model, nil).Passage(api, model)
	switch {
	case err != nil:
		return err
	case client == nil:
		req, problem := api.Parse(parsed, g.limits.Load().Messages)
		if problem != nil {
			return problem
		}
		return translate(req)
	}
	if cleaned := api.WithoutMadeUp(parsed); name != "" || cleaned != parsed {
		body = []byte(wire.WithModel(cleaned, cmp.Or(name, model)))
	}
	return g.forward(client, w, r, cmp.Or(path, client.Path()), model, jsonType, body)
}

// sharedRoute returns the router for a route that both of OpenAI's APIs have, and the API to call it in.
func (g *Gateway) sharedRoute(r *http.Request, model string) (*backend.Router, wire.API) {
	api := apiOf(r)
	if api == chat.API && g.modelsFor(r, api).Describe(model).API == responses.API.Name() {
		api = responses.API
	}
	return g.modelsAs(r, api, model, nil), api
}

func (g *Gateway) models(w http.ResponseWriter, r *http.Request) error {
	router, api := g.sharedRoute(r, "")
	if len(router.Routes().Models) == 0 {
		if client, _, _ := router.Passage(api, ""); client != nil {
			return g.forward(client, w, r, "models", "", "", nil)
		}
	}
	models, err := router.Models(r.Context())
	if err != nil {
		return err
	}
	if api == anthropic.API {
		return sendJSON(w, anthropic.ModelList(models))
	}
	return sendJSON(w, map[string]any{"object": "list", "data": models})
}

func (g *Gateway) model(w http.ResponseWriter, r *http.Request) error {
	router, api := g.sharedRoute(r, r.PathValue("id"))
	model, err := router.Model(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if api == anthropic.API {
		model = anthropic.Model(model)
	}
	return sendJSON(w, model)
}

// forward passes a request through, and counts its usage under the model that the client named.
func (g *Gateway) forward(to *backend.Client, w http.ResponseWriter, r *http.Request, path, model, contentType string, body []byte) error {
	loadOf(r).memory.Lower(len(body) * memoryPerHeldByte)
	watched := &watchedResponse{ResponseWriter: timedWriter{w}}
	defer func() { // a response that breaks off ends in a panic
		if !watched.succeeded || !backend.RunsModel(path) {
			return
		}
		text := body
		if contentType != jsonType { // the size of a sound or an image tells nothing of its tokens
			text = nil
		}
		g.Usage.Record(callerOf(r).tenant, model, watched.usage.Count(text))
	}()
	err := to.Forward(watched, r, path, contentType, body)
	if _, unanswered := errors.AsType[*wire.Failure](err); unanswered {
		return err
	}
	return nil // anything else means that the client has gone
}
