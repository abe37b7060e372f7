package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxRequestsInFlight bounds the runtime requests that one call has open.
const maxRequestsInFlight = 32

// pendingCall is the host's side of a call: it takes the result, and serves the
// engine's requests.
type pendingCall struct {
	host   *Host
	queue  string
	req    Request
	params json.RawMessage
	// runtime starts as the request's. Only a later runtime is ever replaced.
	runtime atomic.Pointer[engine.Runtime]
	// ctx bounds the work done for the engine, and end ends it.
	ctx context.Context
	end func()

	// taken says that a worker in this process has had the call from the queue.
	taken atomic.Bool

	outcome  chan outcome
	inFlight chan struct{}
	// parts is used by the host's receiving goroutine alone.
	parts protocol.Joiner
}

type outcome struct {
	text []byte
	err  error
}

// track serves the call's runtime until ctx ends, or end is called.
func (h *Host) track(ctx context.Context, queue, subject string, req Request, params json.RawMessage) *pendingCall {
	ctx, cancel := context.WithCancelCause(ctx)
	p := &pendingCall{
		host: h, queue: queue, req: req, params: params, ctx: ctx,
		outcome: make(chan outcome, 1), inFlight: make(chan struct{}, maxRequestsInFlight),
		parts: protocol.Joiner{Limit: h.cfg.MaxResultBytes},
	}
	p.runtime.Store(&req.Runtime)
	p.end = func() {
		cancel(engine.ErrLeaseEnded)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.calls, subject)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[subject] = p
	return p
}

// lend serves the workers in this process. It returns nil for a call that has ended.
func (h *Host) lend(c *protocol.Call) *protocol.Loan {
	h.mu.Lock()
	p := h.calls[c.Host]
	h.mu.Unlock()
	if p == nil {
		return nil
	}
	p.taken.Store(true)
	loan := &protocol.Loan{}
	if p.req.Context != nil {
		loan.Context = p.req.Context.Entries
	}
	if p.params == nil { // they were not encoded, since the engine borrows them
		loan.Params, loan.Runtime, loan.Serving, loan.Answer = p.req.Params, p.req.Runtime, p.ctx, p.answer
	}
	return loan
}

// awaitTaken is false if a call seems to have been lost on its way. It is woken by the outcome, which it
// leaves in place, since that usually follows at once.
func (p *pendingCall) awaitTaken(ctx context.Context) bool {
	const patience = 250 * time.Millisecond
	select {
	case o := <-p.outcome:
		p.finish(o)
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return p.taken.Swap(false)
}

// answer takes a result that has not crossed the bus, within the limits of one that has.
func (p *pendingCall) answer(text []byte) {
	_, _, err := (&protocol.Joiner{Limit: p.host.cfg.MaxResultBytes}).Add(&nats.Msg{Data: text})
	p.finish(outcome{text, protocol.Invalid(cmp.Or(err, checkDepth(text)))})
}

func checkDepth(text []byte) error {
	if wire.Depth(text) > maxDepth {
		return fmt.Errorf("the message nests deeper than %d levels", maxDepth)
	}
	return nil
}

func (p *pendingCall) receive(op string, msg *nats.Msg) {
	text, complete, err := p.parts.Add(msg)
	if complete {
		err = checkDepth(text)
	}
	switch {
	case err != nil:
		p.finish(outcome{err: protocol.Invalid(err)})
		p.host.respond(msg, nil, err)
	case !complete:
	case op == protocol.OpResult:
		p.finish(outcome{text: text})
	default:
		select {
		case p.inFlight <- struct{}{}:
			go func() {
				defer func() { <-p.inFlight }()
				result, err := p.serve(op, text)
				p.host.respond(msg, result, err)
			}()
		default:
			p.host.respond(msg, nil, fmt.Errorf("a call may have at most %d runtime requests open", maxRequestsInFlight))
		}
	}
}

// finish keeps the first outcome. A call that was delivered twice has two.
func (p *pendingCall) finish(o outcome) {
	select {
	case p.outcome <- o:
	default:
	}
}

func (p *pendingCall) serve(op string, request []byte) (any, error) {
	switch rt := *p.runtime.Load(); {
	case op == protocol.OpParams:
		return p.params, nil
	case op == protocol.OpContext:
		return serveWith(p.ctx, request, p.contextPage)
	case rt == nil:
		return nil, errors.New("the call has no runtime")
	case op == protocol.OpTranscript:
		return serveWith(p.ctx, request, rt.ReadTranscript)
	case op == protocol.OpCompact:
		return serveWith(p.ctx, request, rt.DelegateCompaction)
	case op == protocol.OpRewrite:
		return serveWith(p.ctx, request, rt.RewriteTranscriptEntries)
	case op == protocol.OpComplete:
		return serveWith(p.ctx, request, rt.Complete)
	case op == protocol.OpMemory:
		return serveWith(p.ctx, request, rt.SearchMemory)
	case op == protocol.OpClaim:
		if claimer, can := rt.(engine.Claimer); can {
			return serveWith(p.ctx, request, claimer.ClaimTurn)
		}
	case op == protocol.OpLater:
		return serveWith(p.ctx, request, p.lendLater)
	}
	return nil, fmt.Errorf("the runtime has no operation %q", op)
}

func serveWith[Q, R any](ctx context.Context, text []byte, serve func(context.Context, Q) (R, error)) (any, error) {
	var request Q
	if err := jsonv1.Unmarshal(text, &request); err != nil {
		return nil, fmt.Errorf("invalid request: %w", err)
	}
	return protocol.Serve(ctx, serve, request)
}

func (p *pendingCall) contextPage(_ context.Context, request protocol.ContextRequest) (protocol.ContextPage, error) {
	if p.req.Context == nil || request.From < 0 || request.From > len(p.req.Context.Entries) {
		return protocol.ContextPage{}, errors.New("the call's context has no such entry")
	}
	entries := p.req.Context.Entries[request.From:]
	n := 0
	for room := maxPageBytes; n < len(entries) && room > 0; n++ {
		room -= entries[n].Size()
	}
	return protocol.ContextPage{Entries: append([]engine.Entry{}, entries[:n]...)}, nil
}
