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
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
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
	if req.Chat.Stream {
		return g.streamChat(w, r, req)
	}
	answer, err := g.Pipeline.Chat(r.Context(), req, nil)
	g.metrics.countStep(answer, err)
	if setAnswerHeaders(w.Header(), answer); err == nil {
		send(w, http.StatusOK, answer.Completion)
	}
	return err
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
	chat, err := openai.ParseRequest(body, g.limits.Load().Messages)
	if err != nil && *err == *openai.TooManyMessages(g.limits.Load().Messages) {
		return req, tooLong(err)
	}
	if err != nil {
		return req, err
	}
	req.Chat = chat
	return req, nil
}

// streamChat relays the model's chunks as they come, and sends the finish reason
// and the end marker only once the reply is durable.
func (g *Gateway) streamChat(w http.ResponseWriter, r *http.Request, req turn.Request) error {
	stream := &eventStream{w: w}
	answer, err := g.Pipeline.Chat(r.Context(), req, func(a *handlers.Answer, chunk []byte) error {
		if !stream.started {
			setAnswerHeaders(w.Header(), a)
		}
		return stream.data(chunk)
	})
	g.metrics.countStep(answer, err)
	rest := answer.Held
	if !stream.started {
		if setAnswerHeaders(w.Header(), answer); rest == nil {
			rest = provider.Chunks(answer.Completion, req.Chat.WantsUsage)
		}
	}
	if err == nil {
		err = stream.finish(rest)
	}
	return g.endWith(stream, r, err)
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
