package enginebus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// ErrBus marks a call that failed through no fault of the engine's.
var ErrBus = errors.New("the engine bus is unavailable")

// Client calls one engine.
type Client struct {
	host    *Host
	queue   string
	info    engine.Info
	methods []Method
}

// Request is one lifecycle call.
type Request struct {
	Method    Method
	SessionID string
	// Params is the method's parameter struct.
	Params any
	// Context is the parameters' Messages, for the methods that have them.
	Context *Context
	// Runtime serves the engine's requests until the call ends.
	Runtime engine.Runtime
}

// Context is a list of entries that is sent by reference.
type Context struct {
	// ID must change whenever Entries changes other than by growing.
	ID      string
	Entries []engine.Entry
	// Fresh is how many of the last entries a worker is unlikely to have.
	Fresh int
}

// Info returns what the engine has declared.
func (c *Client) Info() engine.Info { return c.info }

// Has reports whether the engine implements the method.
func (c *Client) Has(m Method) bool { return slices.Contains(c.methods, m) }

// Assemble is [Client.Call] for the one method whose result refers to its context.
func (c *Client) Assemble(ctx context.Context, req Request) (engine.AssembleResult, error) {
	if req.Context == nil {
		return engine.AssembleResult{}, errors.New("an assemble call needs a context")
	}
	var result assembled
	if err := c.Call(ctx, req, &result); err != nil {
		return engine.AssembleResult{}, err
	}
	return result.expand(req.Context.Entries)
}

// Call queues a call and decodes its result. The context must have a deadline.
// When it ends, the engine is told, and Call returns its cause.
func (c *Client) Call(ctx context.Context, req Request, result any) error {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return errors.New("a lifecycle call needs a deadline")
	}
	if !c.Has(req.Method) { // no worker would take the call
		return fmt.Errorf("the engine has no method %q", req.Method)
	}
	params, err := json.Marshal(req.Params)
	if err != nil {
		return err
	}
	msg := call{
		Version: ProtocolVersion, ID: rand.Text(), Method: req.Method, SessionID: req.SessionID,
		Deadline: deadline.UnixMilli(), Context: req.Context.head(),
	}
	msg.Host = "pipeline.host." + c.host.cfg.Name + "." + c.queue + "." + msg.ID
	if len(params) <= maxInlineBytes {
		msg.Params = params
	}
	text, err := json.Marshal(msg)
	if err != nil {
		return err
	}

	pending := c.host.track(ctx, msg.Host, req, params)
	defer pending.end()
	// If the notice is lost, the deadline still holds.
	cancelCall := func() { _ = c.host.conn.Publish(cancelSubject(c.queue), []byte(msg.ID)) }
	if _, err := c.host.js.Publish(ctx, callSubject(c.queue, points[req.Method]), text); err != nil {
		cancelCall() // a worker can have the call before its acknowledgement is here
		if errors.Is(ctx.Err(), context.Canceled) {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w: %w", ErrBus, err)
	}
	select {
	case outcome := <-pending.outcome:
		if outcome.err != nil {
			return outcome.err
		}
		return decodeAnswer(outcome.text, result)
	case <-ctx.Done():
		cancelCall()
		return context.Cause(ctx)
	case <-c.host.closed:
		return fmt.Errorf("%w: the host is closed", ErrBus)
	}
}

func (c *Context) head() *contextHead {
	if c == nil {
		return nil
	}
	start := len(c.Entries)
	for room := maxTailBytes; start > max(0, len(c.Entries)-c.Fresh); start-- {
		if room -= c.Entries[start-1].Size(); room < 0 {
			break
		}
	}
	return &contextHead{ID: c.ID, Length: len(c.Entries), Tail: c.Entries[start:]}
}
