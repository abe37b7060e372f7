package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

func (g *Gateway) chat(w http.ResponseWriter, r *http.Request) error {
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
		return g.chatOnce(w, r, body, parsed)
	}
	if req, err = g.chatRequest(r, req, parsed); err != nil {
		return err
	}
	return g.answer(w, r, req.Chat, func(relay handlers.Relay) (*handlers.Answer, error) {
		answer, err := g.Pipeline.Chat(r.Context(), req, relay)
		g.metrics.countStep(answer, err)
		return answer, err
	})
}

// chatRequest fills in a request that has its addressee.
func (g *Gateway) chatRequest(r *http.Request, req turn.Request, body engine.JSON) (turn.Request, error) {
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
	parsed, err := chat.ParseRequest(body, g.limits.Load().Messages)
	if err != nil && *err == *chat.TooManyMessages(g.limits.Load().Messages) {
		return req, tooLong(err)
	}
	if err != nil {
		return req, err
	}
	req.Chat = parsed
	return req, nil
}

// answer sends what ask returns. A stream's chunks are relayed as they come, and its finish
// reason and end marker only once the reply is durable.
func (g *Gateway) answer(w http.ResponseWriter, r *http.Request, req *wire.Request, ask func(handlers.Relay) (*handlers.Answer, error)) error {
	stream := &eventStream{w: w}
	var relay handlers.Relay
	if req.Stream {
		relay = func(a *handlers.Answer, chunk []byte) error {
			if !stream.started {
				setAnswerHeaders(w.Header(), a)
			}
			return stream.data(chunk)
		}
	}
	a, err := ask(relay)
	if !stream.started {
		setAnswerHeaders(w.Header(), a)
	}
	switch {
	case err != nil:
	case !req.Stream:
		send(w, http.StatusOK, completionOf(a, req.Model))
	case stream.started || a.Reply.Held != nil:
		err = stream.finish(a.Reply.Held)
	default:
		err = stream.finish(chat.Chunks(completionOf(a, req.Model), req.WantsUsage))
	}
	return g.endWith(stream, r, err)
}

func completionOf(a *handlers.Answer, model string) []byte {
	if e := a.Command; e != nil {
		return chat.TextResponse(e.ID, model, e.Data.(*events.CommandAnswered).Answer, e.Time())
	}
	return chat.JoinResponse(a.Reply.Envelope, a.Reply.Message)
}

// setServedHeaders keeps an engine's error, which may be any text, to plain ASCII.
func setServedHeaders(h http.Header, served handlers.Served) {
	if served.Engine != "" {
		h.Set("X-Context-Engine", served.Engine)
	}
	if served.Degraded != "" {
		quoted := strconv.QuoteToASCII(served.Degraded)
		h.Set("X-Context-Degraded", strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
	}
}

func setAnswerHeaders(h http.Header, a *handlers.Answer) {
	set := func(name, value string, when bool) {
		if when {
			h.Set(name, value)
		}
	}
	setServedHeaders(h, a.Served)
	set("X-Session-Key", url.PathEscape(a.SessionKey), a.SessionKey != "")
	set("X-Side-Call", "true", a.Side)
	set("X-Turn-Id", a.TurnID, a.TurnID != "")
	set("X-Context-Trimmed", strconv.Itoa(a.Trimmed), a.Trimmed > 0)
	set("X-Context-Images-Dropped", strconv.Itoa(a.ImagesDropped), a.ImagesDropped > 0)
	set("X-Context-Truncated", strconv.Itoa(a.TruncatedTo), a.TruncatedTo > 0)
	set("X-Context-Compacted", "true", a.Compacted)
	set("Idempotent-Replayed", "true", a.Replayed)
	if a.Branch != nil {
		h.Set("X-Session-Branched", cmp.Or(a.Branch.Leaf, "start"))
	}
	if a.SessionKey == "" {
		return
	}
	timing := fmt.Appendf(nil, "queue;dur=%.3f", a.Timing.Queue.Seconds()*1000)
	for _, part := range []struct {
		name string
		took time.Duration
	}{{"assemble", a.Timing.Assemble}, {"compact", a.Timing.Compact}, {"log", a.Timing.Log}, {"model", a.Timing.Model}} {
		if part.took > 0 {
			timing = fmt.Appendf(timing, ", %s;dur=%.3f", part.name, part.took.Seconds()*1000)
		}
	}
	h.Set("Server-Timing", string(timing))
}
