package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

var (
	// ErrBus marks a call that failed through no fault of the engine's.
	ErrBus = errors.New("the engine bus is unavailable")
	// ErrMissing marks a call to a plugin that has no worker.
	ErrMissing = errors.New("it has no worker on the bus")
	// ErrOverdue marks a call that its request's timeout ended.
	ErrOverdue = errors.New("it missed its deadline")
)

// Client calls one plugin, as it was when it registered.
type Client struct {
	declared protocol.Declaration
	// A client has a host and a queue, and a remote if its workers are other
	// processes. One from [Direct] has only a plugin.
	host   *Host
	queue  string
	remote *remote
	direct protocol.Plugin
	// borrows is true of an [engine.Borrower] in the host's process.
	borrows bool

	registration int
	problem      error
}

// Direct returns a client that calls e with no bus between. Parameters and results
// are encoded and checked as they are on one.
func Direct(e engine.Engine) *Client {
	p := pluginOf(e)
	return &Client{declared: p.Declaration, direct: p, problem: p.Validate()}
}

// Request is one lifecycle call.
type Request struct {
	Method    protocol.Method
	SessionID string
	// Params is the method's parameter struct.
	Params any
	// Context is the parameters' Messages, for the methods that have them.
	Context *Context
	// Known is sent to a worker in another process.
	Known protocol.Known
	// Timeout bounds each attempt. Without it, the caller's context needs a deadline.
	Timeout time.Duration
	// Runtime serves the engine's requests until the call ends, or, if the call
	// succeeds and Lease is set, until Lease does.
	Runtime engine.Runtime
	Lease   context.Context
}

// Context is a list of entries that is sent by reference.
type Context struct {
	// ID must change whenever Entries changes other than by growing.
	ID      string
	Entries []engine.Entry
	// Fresh is how many of the last entries a worker is unlikely to have.
	Fresh int
}

// Info returns what the plugin has declared.
func (c *Client) Info() engine.Info { return c.declared.Info }

// Slot returns the slot that the plugin can fill.
func (c *Client) Slot() engine.Slot { return c.declared.Slot }

// Has reports whether the plugin implements the method.
func (c *Client) Has(m protocol.Method) bool { return slices.Contains(c.declared.Methods, m) }

// Problem returns why the plugin's registration was refused, or nil.
func (c *Client) Problem() error { return c.problem }

// Registration is higher for each worker that joins a host, and 0 in this process.
func (c *Client) Registration() int { return c.registration }

// Workers counts those that take calls now.
func (c *Client) Workers() int {
	if c.remote == nil {
		return 1
	}
	_, ready := c.host.roster.workers(c.remote)
	return ready
}

// Assemble is [Client.Call] for the one method whose result refers to its context.
func (c *Client) Assemble(ctx context.Context, req Request) (engine.AssembleResult, error) {
	if req.Context == nil {
		return engine.AssembleResult{}, errors.New("an assemble call needs a context")
	}
	var result protocol.Assembled
	if err := c.Call(ctx, req, &result); err != nil {
		return engine.AssembleResult{}, err
	}
	limit := defaultMaxResultBytes
	if c.host != nil {
		limit = c.host.cfg.MaxResultBytes
	}
	return expand(result, req.Context.Entries, limit)
}

// Call makes a call, and decodes and checks its result. When ctx ends, the engine is
// told, and Call returns its cause. An error that is not that and does not match
// [ErrBus] is the plugin's.
func (c *Client) Call(ctx context.Context, req Request, result any) error {
	if _, bounded := ctx.Deadline(); !bounded && req.Timeout <= 0 {
		return errors.New("a lifecycle call needs a deadline")
	}
	if !c.Has(req.Method) { // no worker would take the call
		return fmt.Errorf("the engine has no method %q", req.Method)
	}
	var params []byte
	if !c.borrows {
		var err error
		if params, err = jsonv1.Marshal(req.Params); err != nil {
			return err
		}
	}
	accept := func(text []byte) error { return decodeResult(req.Method, text, result) }
	if c.host == nil {
		return c.callDirectly(ctx, req, params, accept)
	}
	err := c.attempt(ctx, req, params, accept)
	if errors.Is(err, errWorkerLost) {
		err = c.attempt(ctx, req, params, accept)
	}
	return err
}

func (req Request) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if req.Timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, req.Timeout, overdue(req.Timeout))
}

// overdue is [ErrOverdue] with its timeout. Every call has one ready, and few need its text.
type overdue time.Duration

func (o overdue) Error() string { return fmt.Sprintf("%v of %s", ErrOverdue, time.Duration(o)) }
func (overdue) Unwrap() error   { return ErrOverdue }

func (c *Client) callDirectly(ctx context.Context, req Request, params []byte, accept func([]byte) error) error {
	ctx, cancel := req.bound(ctx)
	defer cancel()
	var entries []engine.Entry
	if req.Context != nil {
		entries = req.Context.Entries
	}
	answered := make(chan []byte, 1)
	go func() {
		answered <- c.direct.Answer(ctx, req.Method, engine.Call{CallID: rand.Text(), Runtime: req.Runtime}, params, entries)
	}()
	select {
	case text := <-answered:
		if ctx.Err() == nil {
			return accept(text)
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// head has the fresh entries only for a worker that is another process.
func (c *Context) head(withTail bool) *protocol.ContextHead {
	if c == nil {
		return nil
	}
	start := len(c.Entries)
	for room := maxTailBytes; withTail && start > max(0, len(c.Entries)-c.Fresh); start-- {
		room -= c.Entries[start-1].Size()
		if room < 0 {
			break
		}
	}
	return &protocol.ContextHead{ID: c.ID, Length: len(c.Entries), Tail: c.Entries[start:]}
}
