package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
	"github.com/turnpipe/turnpipe/internal/work"
	"github.com/turnpipe/turnpipe/legacy"
)

const (
	// The work queue drops calls that nobody took within maxCallAge, and refuses
	// new ones past maxQueueBytes.
	maxCallAge    = time.Hour
	maxQueueBytes = 256 << 20

	// maxCallsInFlight bounds the unfinished calls of one lifecycle point of a remote plugin.
	// A built-in one has no bound but the gateway's, so one tenant's calls never wait for another's.
	maxCallsInFlight = 8192
	unbounded        = -1
	// A call stays in the queue until it ends. Past maxQueuedBytes of one host's, calls go without
	// their parameters and entries, so that slow ones cannot fill the queue.
	maxQueuedBytes = maxQueueBytes / 8

	// maxInlineBytes bounds a call's parameters and maxTailBytes its entries.
	// The worker fetches what is larger, in pages of maxPageBytes.
	maxInlineBytes = 256 << 10
	maxTailBytes   = 32 << 10
	maxPageBytes   = 256 << 10
	// maxDepth keeps what an engine sends shallow enough for the log to hold.
	maxDepth = 2000

	defaultMaxResultBytes = 32 << 20
)

// errTooManyInFlight is an external server's answer if its max_ack_pending is below maxCallsInFlight.
var errTooManyInFlight = &jetstream.APIError{ErrorCode: 10121}

// HostConfig describes a gateway's end of the bus.
type HostConfig struct {
	// Name tells this process from all others. It must be one subject token.
	Name string
	// MaxResultBytes bounds what an engine sends in one message. Zero means 32 MiB.
	MaxResultBytes int
	// Reserved lists ids that no remote worker may take, beside legacy.
	Reserved []string
	// Replicas is the number of copies of the work queue. Zero means one.
	Replicas int
	// DeliverTwice makes every call arrive twice, as any call can.
	DeliverTwice bool
	// Logger is slog's default if nil.
	Logger *slog.Logger
}

// Host is the calling end of the bus.
type Host struct {
	cfg     HostConfig
	conn    *nats.Conn
	js      jetstream.JetStream
	stream  jetstream.Stream
	inbound *nats.Subscription
	// open ends at Close, which tells the waiting calls that no result will come.
	open      context.Context
	end       context.CancelFunc
	closeOnce sync.Once

	mu    sync.Mutex
	calls map[string]*pendingCall
	local []localPlugin

	// queued is the size of the parameters and entries in this host's calls on the queue.
	queued atomic.Int64

	roster *roster
	later  laterRuntimes
}

type localPlugin struct {
	protocol.Plugin
	worker *protocol.Worker
}

// NewHost sets up the work queue and listens for results.
func NewHost(ctx context.Context, conn *nats.Conn, cfg HostConfig) (*Host, error) {
	cfg.MaxResultBytes = cmp.Or(cfg.MaxResultBytes, defaultMaxResultBytes)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	h := &Host{cfg: cfg, conn: conn, js: js, calls: map[string]*pendingCall{}}
	h.open, h.end = context.WithCancel(context.Background())
	reconnects := conn.Stats().Reconnects
	if h.stream, err = h.openStream(ctx); err != nil {
		return nil, err
	}
	if h.inbound, err = conn.Subscribe(protocol.HostSubject(cfg.Name, "*", "*")+".*", h.receive); err != nil {
		return nil, err
	}
	if h.roster, err = startRoster(h); err != nil {
		return nil, err
	}
	go h.keepQueues(reconnects)
	return h, nil
}

func (h *Host) openStream(ctx context.Context) (jetstream.Stream, error) {
	if stream, err := h.js.Stream(ctx, protocol.StreamName); err == nil {
		return stream, nil
	}
	stream, err := h.js.CreateStream(ctx, jetstream.StreamConfig{
		Replicas:    h.cfg.Replicas,
		Name:        protocol.StreamName,
		Description: "Turnpipe's lifecycle calls",
		Subjects:    []string{protocol.CallSubject("*", "*")},
		Storage:     jetstream.MemoryStorage,
		Retention:   jetstream.WorkQueuePolicy,
		Discard:     jetstream.DiscardNew,
		MaxAge:      maxCallAge,
		MaxBytes:    maxQueueBytes,
	})
	if err != nil {
		return nil, fmt.Errorf("open the work queue: %w", err)
	}
	return stream, nil
}

// keepQueues opens the queues again after each reconnect, since a server that has
// restarted has lost them.
func (h *Host) keepQueues(reconnects uint64) {
	for range work.Every(h.open, protocol.ReconnectWait) {
		if now := h.conn.Stats().Reconnects; now != reconnects && h.conn.IsConnected() && h.reopen() == nil {
			reconnects = now
		}
	}
}

func (h *Host) reopen() error {
	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	queues := h.roster.queues()
	h.mu.Lock()
	for _, p := range h.local {
		queues[p.worker.Queue] = p.Methods
	}
	h.mu.Unlock()
	_, err := h.openStream(ctx)
	for queue, methods := range queues {
		err = errors.Join(err, h.openQueue(ctx, queue, methods))
	}
	return err
}

// Run serves e in this process, from a queue of its own, until the host closes.
func (h *Host) Run(ctx context.Context, e engine.Engine) (*Client, error) {
	return h.run(ctx, pluginOf(e))
}

// pluginOf treats legacy as an [engine.Borrower]. It lacks the mark, which any engine that embeds it would inherit.
func pluginOf(e engine.Engine) protocol.Plugin {
	_, readsOnly := e.(legacy.Engine)
	return protocol.EnginePlugin(e, readsOnly)
}

// RunMemory is [Host.Run] for a memory plugin.
func (h *Host) RunMemory(ctx context.Context, m engine.Memory) (*Client, error) {
	return h.run(ctx, protocol.MemoryPlugin(m))
}

func (h *Host) run(ctx context.Context, p protocol.Plugin) (*Client, error) {
	if err := p.Validate(); err != nil {
		return nil, errors.Join(err, p.Dispose(h.cfg.Logger))
	}
	queue := p.Info.ID + "@" + h.cfg.Name
	w, err := protocol.NewWorker(h.conn, queue, p, h.cfg.Logger)
	if err == nil {
		w.Borrow = h.lend
		h.mu.Lock()
		h.local = append(h.local, localPlugin{p, w})
		h.mu.Unlock()
		err = h.openQueue(ctx, queue, p.Methods)
	}
	if err == nil {
		err = w.Pull(ctx, openTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBus, err)
	}
	return &Client{declared: p.Declaration, host: h, queue: queue, borrows: p.Borrows}, nil
}

// openQueue gives each lifecycle point its consumer.
func (h *Host) openQueue(ctx context.Context, queue string, methods []protocol.Method) error {
	inFlight := maxCallsInFlight
	if strings.HasSuffix(queue, "@"+h.cfg.Name) {
		inFlight = unbounded
	}
	for _, point := range protocol.PointsOf(methods) {
		cfg := jetstream.ConsumerConfig{
			Durable:           protocol.ConsumerName(queue, point),
			FilterSubject:     protocol.CallSubject(queue, point),
			AckPolicy:         jetstream.AckExplicitPolicy,
			AckWait:           protocol.AckWait,
			MaxAckPending:     inFlight,
			InactiveThreshold: maxCallAge,
		}
		_, err := h.stream.CreateOrUpdateConsumer(ctx, cfg)
		if errors.Is(err, errTooManyInFlight) {
			cfg.MaxAckPending = 0 // the server then chooses, within its limit
			_, err = h.stream.CreateOrUpdateConsumer(ctx, cfg)
		}
		if err != nil {
			return fmt.Errorf("open the queue %s: %w", protocol.CallSubject(queue, point), err)
		}
	}
	return nil
}

// Close stops the engines that run in this process, and cancels their calls.
// Calls that are waiting fail with [ErrBus]. Closing again does nothing.
func (h *Host) Close() (err error) {
	h.closeOnce.Do(func() { err = h.shutDown() })
	return err
}

func (h *Host) shutDown() error {
	h.end()
	h.roster.stop()
	h.mu.Lock()
	local := h.local
	h.mu.Unlock()
	var errs []error
	for _, p := range local {
		p.worker.Stop(p.worker.Drain())
		errs = append(errs, p.Dispose(h.cfg.Logger))
	}
	if err := h.inbound.Unsubscribe(); !errors.Is(err, nats.ErrConnectionClosed) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// receive takes a message to pipeline.host.<host>.<queue>.<call>.<op>. It must
// not block: all calls share it.
func (h *Host) receive(msg *nats.Msg) {
	dot := strings.LastIndexByte(msg.Subject, '.')
	prefix, op := msg.Subject[:dot], msg.Subject[dot+1:]
	h.mu.Lock()
	pending := h.calls[prefix]
	h.mu.Unlock()
	switch {
	case pending != nil:
		pending.receive(op, msg)
	case op != protocol.OpResult && msg.Header.Get(protocol.MoreHeader) == "":
		h.respond(msg, nil, engine.ErrLeaseEnded)
	}
}

// respond answers only to an inbox, or an engine could have the host publish
// wherever it liked.
func (h *Host) respond(request *nats.Msg, result any, err error) {
	if !strings.HasPrefix(request.Reply, protocol.InboxPrefix) {
		return
	}
	if err := protocol.Send(h.conn, request.Reply, "", protocol.EncodeAnswer(result, err)); err != nil {
		h.cfg.Logger.Warn("could not answer an engine's request", "error", err)
	}
}
