package protocol

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// Short pulls heal a pull that the server lost, which new consumers in a
	// cluster sometimes do.
	pullExpiry    = time.Second
	pullHeartbeat = pullExpiry / 2
	pullBatch     = 256

	maxEarlyCancels = 4096
)

// Worker runs an engine on the calls of one queue, each in a goroutine of its
// own, so that a slow session delays no other.
type Worker struct {
	conn  *nats.Conn
	Queue string
	// Skew is how far this machine's clock is ahead of the host's, in milliseconds.
	Skew     atomic.Int64
	handlers map[Method]handler
	logger   *slog.Logger
	contexts *contextCache
	requests *requester
	// Borrow is set for a worker in the host's own process, which so needs no cache.
	// It gives nil for a call that has ended.
	Borrow func(*Call) *Loan

	// pulls belongs to the one goroutine that starts and stops the worker.
	pulls   []jetstream.ConsumeContext
	cancels *nats.Subscription
	// ctx is the parent of every call's context, and abort ends it.
	ctx   context.Context
	abort context.CancelFunc
	calls sync.WaitGroup

	mu sync.Mutex
	// running holds the calls being run, by id.
	running map[string]*runningCall
	// cancelled holds the ids of calls whose cancellation may have overtaken them.
	cancelled *simplelru.LRU[string, struct{}]
}

type runningCall struct {
	cancel     context.CancelFunc
	deliveries int
	ctx        context.Context
}

// NewWorker returns a worker that takes no calls until it is told to pull.
func NewWorker(conn *nats.Conn, queue string, p Plugin, logger *slog.Logger) (w *Worker, err error) {
	w = &Worker{conn: conn, Queue: queue, handlers: p.handlers, logger: logger, contexts: newContextCache(), running: map[string]*runningCall{}}
	w.cancelled, _ = simplelru.NewLRU[string, struct{}](maxEarlyCancels, nil) // fails only on a size below 1
	w.ctx, w.abort = context.WithCancel(context.Background())
	if w.requests, err = newRequester(conn); err != nil {
		return nil, err
	}
	w.cancels, err = conn.Subscribe(CancelSubject(queue), w.cancel)
	return w, err
}

// Pull starts to take calls, in place of any earlier pulls. The timeout is for each
// of its requests.
func (w *Worker) Pull(ctx context.Context, timeout time.Duration) error {
	js, err := jetstream.New(w.conn)
	if err != nil {
		return err
	}
	for _, pull := range w.pulls {
		pull.Drain()
	}
	w.pulls = nil
	for _, point := range PointsOf(methodsOf(w.handlers)) {
		asking, cancel := context.WithTimeout(ctx, timeout)
		consumer, err := js.Consumer(asking, StreamName, ConsumerName(w.Queue, point))
		cancel()
		if err != nil {
			return fmt.Errorf("open the queue %s: %w", CallSubject(w.Queue, point), err)
		}
		pull, err := consumer.Consume(func(msg jetstream.Msg) { w.calls.Go(func() { w.take(msg) }) },
			jetstream.PullMaxMessages(pullBatch), jetstream.PullExpiry(pullExpiry), jetstream.PullHeartbeat(pullHeartbeat))
		if err != nil {
			return fmt.Errorf("pull from %s: %w", CallSubject(w.Queue, point), err)
		}
		w.pulls = append(w.pulls, pull)
	}
	return nil
}

// Pulling is false if a pull never started, or has ended because its consumer went.
func (w *Worker) Pulling() bool {
	return len(w.pulls) == len(PointsOf(methodsOf(w.handlers))) && !slices.ContainsFunc(w.pulls, func(pull jetstream.ConsumeContext) bool {
		select {
		case <-pull.Closed():
			return true
		default:
			return false
		}
	})
}

// Drain takes no more calls. Its channel is closed when the running ones have ended.
func (w *Worker) Drain() <-chan struct{} {
	var closed []<-chan struct{}
	for _, pull := range w.pulls {
		closed = append(closed, pull.Closed())
		if w.conn.IsConnected() {
			pull.Drain()
		} else {
			pull.Stop() // a drain would wait for the server
		}
	}
	finished := make(chan struct{})
	go func() {
		for _, c := range closed {
			<-c
		}
		w.calls.Wait()
		close(finished)
	}()
	return finished
}

// Stop cancels the running calls, and gives them a moment to be handed back. It
// does not wait for an engine that ignores that.
func (w *Worker) Stop(drained <-chan struct{}) {
	const moment = 250 * time.Millisecond
	w.abort()
	select {
	case <-drained:
	case <-time.After(moment):
	}
	_ = w.cancels.Unsubscribe() // fails only if it is gone already
}

// take acknowledges a call only after sending its result, so that another worker
// gets the call if this one dies.
func (w *Worker) take(msg jetstream.Msg) {
	work.GrowStack()
	var c Call
	if err := decodeFromHost(msg.Data(), &c); err != nil {
		w.logger.Warn("dropped an unreadable call", "subject", msg.Subject(), "error", err)
		_ = msg.Term()
		return
	}
	loan := &Loan{}
	if w.Borrow != nil {
		loan = w.Borrow(&c)
	}
	if loan == nil {
		_ = msg.Ack()
		return
	}
	ctx, done := w.begin(&c)
	defer done()
	var result any
	err := ctx.Err()
	if err == nil {
		stopReporting := reportProgress(ctx, msg)
		result, err = w.run(withTrace(ctx, msg.Headers()), &c, loan)
		stopReporting()
	}
	switch {
	case w.ctx.Err() != nil:
		_ = msg.Nak() // stopping is not the engine failing
		return
	case err != nil && ctx.Err() != nil:
		// The host knows why the call ended. An error from here could overtake its
		// own deadline, and a timeout would look like the engine's failure.
	case loan.Answer != nil:
		loan.Answer(EncodeAnswer(result, err))
	default:
		if err := Send(w.conn, c.Host+"."+OpResult, "", EncodeAnswer(result, err)); err != nil {
			w.logger.Warn("could not send a result", "method", c.Method, "error", err)
			return
		}
	}
	_ = msg.Ack() // if it is lost the call comes again, which engines must allow for
}

func (w *Worker) run(ctx context.Context, c *Call, loan *Loan) (result any, err error) {
	method := w.handlers[c.Method]
	switch {
	case c.Version != ProtocolVersion:
		return nil, fmt.Errorf("the call has protocol version %d, and this worker speaks %d", c.Version, ProtocolVersion)
	case method == nil:
		return nil, fmt.Errorf("the engine has no method %q", c.Method)
	}
	host := remoteRuntime{requests: w.requests, host: c.Host}
	in := input{callID: c.ID, runtime: host, params: loan.Params, context: loan.Context}
	if loan.Runtime != nil {
		in.runtime = lentRuntime{host, loan}
	} else if c.Known != (Known{}) {
		running, ended := context.WithCancel(ctx)
		defer ended()
		in.runtime = knowingRuntime{host, c.Known, running}
	}
	switch {
	case c.Params != nil:
		in.params = c.Params
	case in.params == nil:
		if in.params, err = request[json.RawMessage](ctx, host, OpParams, struct{}{}); err != nil {
			return nil, fmt.Errorf("fetch the call's parameters: %w", err)
		}
	}
	if c.Context != nil && w.Borrow == nil {
		if in.context, err = w.contexts.resolve(ctx, host, c.SessionID, c.Context); err != nil {
			return nil, fmt.Errorf("fetch the call's context: %w", err)
		}
	}
	if c.Method == OnSessionDeleted {
		w.contexts.take(c.SessionID, "")
	}
	return method.safely(ctx, in, w.logger)
}

// begin returns the call's context, which all its deliveries share.
func (w *Worker) begin(c *Call) (ctx context.Context, done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.running[c.ID]
	if r == nil {
		r = &runningCall{}
		r.ctx, r.cancel = context.WithDeadline(w.ctx, time.UnixMilli(c.Deadline+w.Skew.Load()))
		w.running[c.ID] = r
		if w.cancelled.Contains(c.ID) {
			r.cancel()
		}
	}
	r.deliveries++
	return r.ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		r.deliveries--
		if r.deliveries == 0 {
			r.cancel()
			delete(w.running, c.ID)
		}
	}
}

func (w *Worker) cancel(msg *nats.Msg) {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := string(msg.Data)
	w.cancelled.Add(id, struct{}{})
	if r := w.running[id]; r != nil {
		r.cancel()
	}
}

// reportProgress keeps a long call from being given to another worker.
func reportProgress(ctx context.Context, msg jetstream.Msg) (stop func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(progressEvery, func() {
		for ticks := time.Tick(progressEvery); ctx.Err() == nil; {
			_ = msg.InProgress()
			select {
			case <-ticks:
			case <-stopped:
				return
			}
		}
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}
