package gateway

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// chat serves the route at which an API's models are called.
func (g *Gateway) chat(api wire.API) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, inSession, err := g.addressee(r)
		if err != nil {
			return err
		}
		body, err := g.readBody(w, r)
		if inSession {
			err = g.asOverflow(w, r, body, err)
		}
		if err != nil {
			return err
		}
		parsed, err := parseObject(body)
		if err != nil {
			return err
		}
		if !inSession {
			req.Name.Tenant = callerOf(r).tenant
			if inSession, err = g.continuesSession(r, api, parsed); err != nil {
				return err
			}
		}
		if !inSession {
			return g.chatOnce(w, r, api, body, parsed)
		}
		if req, err = g.chatRequest(r, api, req, parsed); err != nil {
			return err
		}
		// The session that it names comes first, so that a refusal is not sent inside a stream.
		leave, err := g.holdSession(r, req.Name.Subject())
		if err != nil {
			return err
		}
		defer leave()
		return g.answer(w, r, req.Chat, func(client handlers.Client) (*handlers.Answer, error) {
			client.Hold = func(subject string) (func(), error) { return g.holdSession(r, subject) }
			answer, err := g.Pipeline.Chat(r.Context(), req, client)
			g.metrics.countStep(answer, err)
			return answer, err
		})
	}
}

// continuesSession reports whether a request that names no session goes on from a session's reply.
func (g *Gateway) continuesSession(r *http.Request, api wire.API, body engine.JSON) (bool, error) {
	if referable, refers := api.(wire.Referable); refers && referable.Previous(body) != "" {
		return g.Pipeline.HasReply(r.Context(), callerOf(r).tenant, referable.Previous(body))
	}
	return false, nil
}

// chatRequest fills in a request that has its addressee.
func (g *Gateway) chatRequest(r *http.Request, api wire.API, req turn.Request, body engine.JSON) (turn.Request, error) {
	req.Key = r.Header.Get("Idempotency-Key")
	req.History = cmp.Or(turn.HistoryMode(strings.ToLower(r.Header.Get("X-Session-History"))), req.History)
	retries, _ := strconv.Atoi(r.Header.Get("X-Stainless-Retry-Count")) // the official SDKs of OpenAI and Anthropic send it
	req.Retry = retries > 0
	if req.History != turn.HistoryAuto && req.History != turn.HistoryDelta && req.History != turn.HistoryFull {
		return req, invalid("X-Session-History", "X-Session-History must be delta or full, not %q", req.History)
	}
	if req.Key != "" {
		if err := g.checkKey("idempotency key", "Idempotency-Key", req.Key); err != nil {
			return req, err
		}
	}
	heartbeat := body.Get("isHeartbeat")
	switch flag := cmp.Or(r.Header.Get("X-Heartbeat"), string(heartbeat)); flag {
	case "true", "false", "null", "":
		req.Heartbeat = flag == "true"
	default:
		return req, invalid("isHeartbeat", "isHeartbeat and X-Heartbeat must be true or false")
	}
	if heartbeat != "" {
		body = body.With("isHeartbeat", "")
	}
	parsed, err := api.Parse(body, g.limits.Load().Messages)
	if err != nil && err.TooLong {
		return req, tooLong(err)
	}
	if err != nil {
		return req, err
	}
	req.Chat = parsed
	return req, nil
}
