package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// errWorkerLost marks a missed deadline that a worker's death may explain, while
// another is there to try. A deadline shorter than AckWait comes before the queue
// would give the call to that one.
var errWorkerLost = errors.New("a worker was lost")

// attempt sends a call over the bus once, and finds out who is to blame if no answer comes.
func (c *Client) attempt(ctx context.Context, req Request, params []byte, accept func([]byte) error) error {
	h := c.host
	var workers []string
	if c.remote != nil {
		var ready int
		if workers, ready = h.roster.workers(c.remote); ready == 0 {
			return ErrMissing
		}
	}
	start, reconnects := time.Now(), h.conn.Stats().Reconnects
	err := c.exchange(ctx, req, params, accept)
	switch {
	case !errors.Is(err, ErrOverdue) || errors.Is(err, ErrBus):
		return err
	case h.conn.FlushTimeout(rollCallWait) != nil || h.conn.Stats().Reconnects != reconnects:
		return fmt.Errorf("%w: the connection was lost during the call", ErrBus)
	case h.cfg.Replicas > 1 && !c.queueLedSince(ctx, req.Method, start):
		return fmt.Errorf("%w: its queue changed leaders during the call", ErrBus)
	case c.remote == nil || !h.roster.rollCall(ctx, c.remote, workers):
		return err
	case c.Workers() == 0:
		return ErrMissing
	}
	return fmt.Errorf("%w, and %w", errWorkerLost, err)
}

// queueLedSince reports whether a method's consumer has had one leader since then.
func (c *Client) queueLedSince(ctx context.Context, m protocol.Method, since time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, rollCallWait)
	defer cancel()
	consumer, err := c.host.stream.Consumer(ctx, protocol.ConsumerName(c.queue, protocol.Methods[m].Point))
	if err != nil {
		return false
	}
	cluster := consumer.CachedInfo().Cluster
	return cluster == nil || cluster.LeaderSince == nil || cluster.LeaderSince.Before(since)
}

func (c *Client) exchange(ctx context.Context, req Request, params []byte, accept func([]byte) error) error {
	ctx, cancel := req.bound(ctx)
	defer cancel()
	deadline, _ := ctx.Deadline()
	msg := protocol.Call{
		Version: protocol.ProtocolVersion, ID: rand.Text(), Method: req.Method, SessionID: req.SessionID,
		Deadline: deadline.UnixMilli(), Context: req.Context.head(c.remote != nil),
	}
	msg.Host = protocol.HostSubject(c.host.cfg.Name, c.queue, msg.ID)
	if c.remote != nil {
		msg.Known = req.Known
	}
	if len(params) <= maxInlineBytes {
		msg.Params = params
	}
	defer c.host.makeRoom(&msg)()
	// What is done for the engine belongs to the call's trace, under a lease too.
	serving := trace.ContextWithSpan(cmp.Or(req.Lease, ctx), trace.SpanFromContext(ctx))
	pending := c.host.track(serving, c.queue, msg.Host, req, params)
	text, err := c.deliver(ctx, &msg, pending)
	if err == nil {
		err = accept(text)
	}
	if err == nil && c.host.cfg.DeliverTwice {
		_, err = c.deliver(ctx, &msg, pending)
	}
	if err == nil && req.Lease != nil {
		context.AfterFunc(req.Lease, pending.end)
	} else {
		pending.end()
	}
	return err
}

// makeRoom counts what a call carries until done is called, or leaves that for its worker to fetch.
func (h *Host) makeRoom(msg *protocol.Call) (done func()) {
	size := int64(len(msg.Params))
	if msg.Context != nil {
		for i := range msg.Context.Tail {
			size += int64(msg.Context.Tail[i].Size())
		}
	}
	if h.queued.Add(size) <= maxQueuedBytes {
		return func() { h.queued.Add(-size) }
	}
	h.queued.Add(-size)
	msg.Params = nil
	if msg.Context != nil {
		msg.Context.Tail = nil
	}
	return func() {}
}

// deliver queues a call and waits for its answer.
func (c *Client) deliver(ctx context.Context, msg *protocol.Call, pending *pendingCall) ([]byte, error) {
	text, err := jsonv1.Marshal(msg)
	if err != nil {
		return nil, err
	}
	seq, err := c.enqueue(ctx, pending, &nats.Msg{Subject: protocol.CallSubject(c.queue, protocol.Methods[msg.Method].Point), Header: protocol.TraceHeader(ctx), Data: text})
	if err != nil {
		c.withdraw(msg.ID, 0) // a worker can have the call before its acknowledgement is here
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("%w: %w", ErrBus, err)
	}
	var gone <-chan struct{}
	if c.remote != nil {
		gone = c.remote.gone
	}
	select {
	case outcome := <-pending.outcome:
		return outcome.text, outcome.err
	case <-gone:
		// A last result and its worker's farewell come by different subscriptions.
		const crossing = 50 * time.Millisecond
		select {
		case outcome := <-pending.outcome:
			return outcome.text, outcome.err
		case <-time.After(crossing):
			err = ErrMissing
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-c.host.open.Done():
		return nil, fmt.Errorf("%w: the host is closed", ErrBus)
	}
	c.withdraw(msg.ID, seq)
	return nil, err
}

// enqueue returns the call's place in the queue, or 0 if it has not learned that. A borrower's call
// goes without a receipt at first, since the host sees it arrive. Nor need it be taken off the queue:
// once it has ended it has nothing to borrow.
func (c *Client) enqueue(ctx context.Context, pending *pendingCall, msg *nats.Msg) (seq uint64, _ error) {
	if c.borrows && c.host.conn.PublishMsg(msg) == nil && pending.awaitTaken(ctx) {
		return 0, nil
	}
	if c.host.cfg.Replicas > 1 {
		// A queue that is electing a leader must not use up the whole deadline.
		const publishTimeout = 2 * time.Second
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, publishTimeout)
		defer cancel()
	}
	ack, err := c.host.js.PublishMsg(ctx, msg)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// withdraw cancels a call, and takes it off the queue so that no later worker runs
// it out of order. If either fails, the call's deadline still holds.
func (c *Client) withdraw(id string, seq uint64) {
	_ = c.host.conn.Publish(protocol.CancelSubject(c.queue), []byte(id))
	if seq != 0 {
		ctx, cancel := context.WithTimeout(context.Background(), rollCallWait)
		defer cancel()
		_ = c.host.stream.DeleteMsg(ctx, seq)
	}
}
