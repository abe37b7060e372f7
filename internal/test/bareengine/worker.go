// Package bareengine is an engine for tests, written from docs/reference/protocol.md alone.
// It imports nothing of Turnpipe's and uses only core NATS, so it shows that the
// document is enough, and it can be broken on purpose.
package bareengine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// Config describes one worker.
type Config struct {
	// URL holds the credentials, if the bus wants any.
	URL  string
	ID   string
	Flaw Flaw
	// Raw maps a method to the bytes that answer it, in place of {"result": ...}.
	// A method that is named here is declared, even if the engine lacks it.
	Raw map[string]string
}

// points gives the lifecycle point of each method.
var points = map[string]string{
	"bootstrap": "bootstrap", "ingest": "ingest", "ingestBatch": "ingest", "assemble": "assemble", "compact": "compact",
	"commitTurn": "commit-turn", "afterTurn": "after-turn", "maintain": "maintain",
	"prepareSubagentSpawn": "subagent-spawn", "rollbackSubagentSpawn": "subagent-spawn",
	"onSubagentEnded": "subagent-ended", "onSessionDeleted": "session-deleted",
}

type object = map[string]any

type worker struct {
	Config
	conn    *nats.Conn
	name    string
	methods map[string]method
	// skew is how far this clock is ahead of the host's, in milliseconds.
	skew atomic.Int64
	// cancels holds the cancel function of each running call, by id.
	cancels sync.Map
	tasks   sync.WaitGroup
}

// Serve runs a worker until ctx ends, and returns an error if it is refused.
func Serve(ctx context.Context, cfg Config) error {
	if cfg.URL == "" {
		return errors.New("the bare engine needs a URL")
	}
	allowed, refuse := context.WithCancelCause(context.Background())
	defer refuse(nil)
	conn, err := nats.Connect(cfg.URL, nats.CustomInboxPrefix("_INBOX."+cfg.ID), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrAuthorization) {
				refuse(err)
			}
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	w := &worker{Config: cfg, conn: conn, name: rand.Text(), methods: (&window{flaw: cfg.Flaw}).methods()}
	for name, text := range cfg.Raw {
		w.methods[name] = func(context.Context, *call) (any, error) { return raw(text), nil }
	}
	rollCalls := make(chan *nats.Msg, 64)
	if _, err := conn.ChanSubscribe("pipeline.rollcall", rollCalls); err != nil {
		return err
	}
	if _, err := conn.Subscribe("pipeline.cancel."+cfg.ID, w.cancel); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer w.leave(stop)
	startPulls := sync.OnceFunc(func() { w.startPulls(ctx) })
	for ticks := time.Tick(time.Second); ; {
		asking, cancel := context.WithTimeout(allowed, time.Second)
		reply, err := conn.RequestWithContext(asking, "pipeline.worker."+cfg.ID, w.heartbeat(""))
		if cancel(); err == nil {
			var welcome struct{ Time int64 }
			if err := unwrap(reply.Data, &welcome); err != nil {
				return fmt.Errorf("the gateway refused this worker: %w", err)
			}
			w.skew.Store(time.Now().UnixMilli() - welcome.Time)
			startPulls()
		}
		select {
		case <-ticks:
		case <-rollCalls:
		case <-allowed.Done():
			return fmt.Errorf("the bus refused this worker: %w", context.Cause(allowed))
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *worker) heartbeat(state string) []byte {
	var methods []string
	for name := range w.methods {
		methods = append(methods, name)
	}
	beat := object{"v": 1, "worker": w.name, "info": info(w.ID, w.Flaw), "methods": methods}
	if state != "" {
		beat["state"] = state
	}
	return encode(beat)
}

func (w *worker) leave(stop func()) {
	stop()
	w.tasks.Wait()
	_ = w.conn.Publish("pipeline.worker."+w.ID, w.heartbeat("gone")) // Close flushes it
}

func (w *worker) cancel(msg *nats.Msg) {
	if cancel, running := w.cancels.Load(string(msg.Data)); running {
		cancel.(context.CancelFunc)()
	}
}

func (w *worker) startPulls(ctx context.Context) {
	started := map[string]bool{}
	for name := range w.methods {
		if point := points[name]; !started[point] {
			started[point] = true
			w.tasks.Go(func() { w.pull(ctx, point) })
		}
	}
}

// pull asks for one call at a time, and runs each beside the others.
func (w *worker) pull(ctx context.Context, point string) {
	inbox, err := w.conn.SubscribeSync(w.conn.NewInbox())
	if err != nil {
		return // the connection is closed
	}
	defer func() { _ = inbox.Unsubscribe() }()
	for ctx.Err() == nil {
		_ = w.conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.PIPELINE_CALLS."+w.ID+"_"+point, inbox.Subject, []byte(`{"batch":1,"expires":1000000000}`))
		waiting, cancel := context.WithTimeout(ctx, 2*time.Second)
		switch msg, err := inbox.NextMsgWithContext(waiting); {
		case err != nil:
			<-waiting.Done() // a queue that is not there answers at once
		case msg.Header.Get("Status") == "":
			w.tasks.Go(func() { w.take(ctx, msg) })
		}
		cancel()
	}
}

func (w *worker) take(serving context.Context, msg *nats.Msg) {
	c := &call{conn: w.conn}
	if json.Unmarshal(msg.Data, c) != nil {
		_ = msg.Respond([]byte("+TERM"))
		return
	}
	ctx, cancel := context.WithDeadline(serving, time.UnixMilli(c.Deadline+w.skew.Load()))
	defer cancel()
	w.cancels.Store(c.ID, cancel)
	defer w.cancels.Delete(c.ID)
	w.tasks.Go(func() { reportProgress(ctx, msg) })

	answer := wrap(w.run(ctx, c))
	switch {
	case serving.Err() != nil:
		_ = msg.Respond([]byte("-NAK"))
	case ctx.Err() != nil || c.send("result", "", answer) == nil:
		_ = msg.Respond([]byte("+ACK"))
	}
}

func (w *worker) run(ctx context.Context, c *call) (any, error) {
	run := w.methods[c.Method]
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.V != 1 || run == nil:
		return nil, fmt.Errorf("this worker has no method %q in version %d", c.Method, c.V)
	case c.Params == nil:
		if err := c.request(ctx, "params", object{}, &c.Params); err != nil {
			return nil, err
		}
	}
	return run(ctx, c)
}

func reportProgress(ctx context.Context, msg *nats.Msg) {
	for ticks := time.Tick(750 * time.Millisecond); ; {
		select {
		case <-ticks:
			_ = msg.Respond([]byte("+WPI"))
		case <-ctx.Done():
			return
		}
	}
}
