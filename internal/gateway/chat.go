package gateway

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/resent"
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
		if !inSession {
			return g.chatWithoutKey(w, r, api)
		}
		req, history, err := g.readHistory(w, r, api, req)
		if err != nil {
			return err
		}
		return g.chatInSession(w, r, req, history)
	}
}

// chatWithoutKey passes a request through, unless it goes on from a session's reply.
func (g *Gateway) chatWithoutKey(w http.ResponseWriter, r *http.Request, api wire.API) error {
	body, err := g.readBody(w, r)
	if err != nil {
		return err
	}
	parsed, err := parseObject(body)
	if err != nil {
		return err
	}
	inSession, err := g.continuesSession(r, api, parsed)
	if err != nil {
		return err
	}
	if !inSession {
		return g.chatOnce(w, r, api, body, parsed)
	}
	req, err := g.chatRequest(r, api, turn.Request{Name: turn.Name{Tenant: callerOf(r).tenant}}, parsed)
	if err != nil {
		return err
	}
	return g.chatInSession(w, r, req, nil)
}

// chatInSession keeps the history only while a step of its session runs. So it is kept for no request
// that the log has nothing of, and any deletion comes later, and has it forgotten.
func (g *Gateway) chatInSession(w http.ResponseWriter, r *http.Request, req turn.Request, history *resent.Reading) error {
	// The session that it names comes first, so that a refusal is not sent inside a stream.
	leave, err := g.holdSession(r, req.Name.Subject())
	if err != nil {
		return err
	}
	defer leave()
	return g.answer(w, r, req.Chat, func(client handlers.Client) (*handlers.Answer, error) {
		client.Hold = func(subject string) (func(), error) { return g.holdSession(r, subject) }
		calling := client.Calling
		client.Calling = func(a *handlers.Answer) {
			if calling(a); !a.Side {
				g.resent.Keep(events.Subject(req.Name.Tenant, a.SessionKey), history)
			}
		}
		answer, err := g.Pipeline.Chat(r.Context(), req, client)
		g.metrics.countStep(answer, err)
		return answer, err
	})
}

// Forget drops from memory what the tombstone at seq has replaced in the subject's log. It does not wait.
func (g *Gateway) Forget(subject string, seq uint64) {
	g.Pipeline.Forget(subject, seq)
	g.resent.Forget(subject)
}

// readHistory fills in a request that has its addressee. It parses only what the conversation's last request did not have.
func (g *Gateway) readHistory(w http.ResponseWriter, r *http.Request, api wire.API, req turn.Request) (turn.Request, *resent.Reading, error) {
	text, err := g.readBytes(w, r)
	if err != nil {
		return req, nil, g.asOverflow(w, r, text, err)
	}
	body := g.resent.Compare(req.Name, api, withoutBOM(text))
	if err := g.checkDepth(body.Fresh); err != nil {
		return req, nil, err
	}
	if err := g.holdParsing(r, body.Fresh, body.Known); err != nil {
		return req, nil, g.asOverflow(w, r, text, err)
	}
	parse := func(j engine.JSON) (turn.Request, error) { return g.chatRequest(r, api, req, j) }
	if resumed, could := body.Resume(parse, g.limits.Load().Messages); could {
		return resumed, body.Reading, nil
	}
	whole, err := parseObject(withoutBOM(text))
	if err != nil {
		return req, nil, err
	}
	if req, err = parse(whole); err == nil {
		body.Remember(&req, whole)
	}
	return req, body.Reading, err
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
