package gateway

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// responder sends one request its model's reply. A stream's events are relayed as they come, and
// its end only once the reply is durable.
type responder struct {
	req      *wire.Request
	interval time.Duration

	// mu guards the rest, since keep-alives come from a timer.
	mu     sync.Mutex
	stream eventStream
	// header holds what is known so far, for whichever event comes first.
	header http.Header
	timer  *time.Timer
	// begun says that more than a keep-alive has been sent, and ended that no more of those may be.
	begun, ended bool
}

// answer sends what ask returns.
func (g *Gateway) answer(w http.ResponseWriter, r *http.Request, req *wire.Request, ask func(handlers.Client) (*handlers.Answer, error)) error {
	out := &responder{req: req, interval: g.limits.Load().KeepAlive, stream: eventStream{w: w}, header: http.Header{}}
	client := handlers.Client{Models: g.modelsAs(r, req.API, req.Model, out.addHeaders)}
	client.Calling = func(a *handlers.Answer) {
		loadOf(r).awaitModel()
		if req.Stream {
			out.addHeaders(answerHeaders(a))
		}
	}
	if req.Stream {
		client.Relay = out.relay
		out.mu.Lock()
		out.timer = time.AfterFunc(out.interval, out.keepAlive)
		out.mu.Unlock()
		defer out.end() // the timer must not outlive a panic
	}
	a, err := ask(client)
	out.end()
	a.Lost = slices.Concat(a.Lost, wire.NotShown(req.API, a.Reply.Message))
	out.finishHeaders(answerHeaders(a))
	switch {
	case err != nil:
		return g.failAnswer(out, r, err)
	case !req.Stream:
		send(w, http.StatusOK, []byte(req.API.Join(req, a.Reply)))
	case a.Reply.Held != nil:
		_ = out.stream.events(a.Reply.Held...) // a client that has gone cannot be told
	default:
		_ = out.stream.events(req.API.Stream(req, req.API.Join(req, a.Reply))...)
	}
	return nil
}

// failAnswer reports err inside the stream if that is where the client looks, and otherwise returns it.
func (g *Gateway) failAnswer(out *responder, r *http.Request, err error) error {
	failure := g.describe(r, err)
	problem := failure.problem(out.req.API)
	problem.Stream, problem.Begun = out.req.Stream, out.begun
	status, _, events := out.req.API.Refuse(problem)
	if !out.stream.started && status != http.StatusOK {
		return failure
	}
	noteStatus(trace.SpanFromContext(r.Context()), failure.status)
	_ = out.stream.events(events...) // if this fails too, the missing end tells the client
	return nil
}

func (o *responder) addHeaders(h http.Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.Copy(o.header, h)
}

// finishHeaders gives a stream that had to begin early the rest as trailers.
func (o *responder) finishHeaders(h http.Header) {
	o.addHeaders(h)
	sent := o.stream.w.Header()
	for name, values := range o.header {
		if !o.stream.started {
			sent[name] = values
		} else if !slices.Equal(sent[name], values) && (sent[name] == nil || name != "Server-Timing") {
			sent[http.TrailerPrefix+name] = values
		}
	}
}

func (o *responder) relay(e wire.Event) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.begun = true
	return o.send(e)
}

func (o *responder) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.ended {
		_ = o.send(o.req.API.KeepAlive(o.begun)) // the request's context ends if its client has gone
	}
}

func (o *responder) send(e wire.Event) error {
	if !o.stream.started {
		maps.Copy(o.stream.w.Header(), o.header)
	}
	o.timer.Reset(o.interval)
	return o.stream.events(e)
}

func (o *responder) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	if o.timer != nil {
		o.timer.Stop()
	}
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

func answerHeaders(a *handlers.Answer) http.Header {
	h := http.Header{}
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
	set("X-Context-Not-Carried", strings.Join(a.Lost, ", "), len(a.Lost) > 0)
	set("X-Context-Excerpted", strconv.Itoa(a.Excerpted), a.Excerpted > 0)
	set("X-Context-Adapted", strings.Join(a.Adapted, ", "), len(a.Adapted) > 0)
	set("X-Context-Compacted", "true", a.Compacted)
	set("Idempotent-Replayed", "true", a.Replayed)
	if a.Branch != nil {
		h.Set("X-Session-Branched", cmp.Or(a.Branch.Leaf, "start"))
	}
	if a.SessionKey == "" {
		return h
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
	return h
}
