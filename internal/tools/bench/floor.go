package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/node"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// A bare append is about as large as each of a turn's two frames.
	appendBytes = 1024
	callBytes   = 256
	replyHeader = "Reply-To"
	// A disk that other programs keep busy can take seconds over a sync.
	appendTimeout = time.Minute
)

// floor is a reverse proxy that makes, for each request, two calls through a memory work
// queue and two synced appends that state the sequence they expect. It reads none of it.
type floor struct {
	// conn has the queue, and js the log.
	conn *nats.Conn
	js   jetstream.JetStream
	// member keeps the subjects of a cluster's floors apart, so that none need ask another where a session ends.
	member string
	proxy  *httputil.ReverseProxy
	// heads has each session's last sequence, and waiting a channel for each open call.
	heads, waiting sync.Map
	payload        [appendBytes]byte
}

// ServeFloor runs the floor in front of a model until ctx ends. It says where on out. In a
// cluster its log has a replica on each member, and its queue stays in the process, as a node's does.
func ServeFloor(ctx context.Context, dir, model string, cluster node.Cluster, out io.Writer) error {
	upstream, err := url.Parse(model)
	if err != nil {
		return err
	}
	conn, stop, err := node.StartBareNATS(dir, node.Cluster{}, slog.Default())
	if err != nil {
		return err
	}
	defer stop()
	log, replicas := conn, 1
	if cluster.Listen != "" {
		var leave func()
		if log, leave, err = node.StartBareNATS(filepath.Join(dir, "member"), cluster, slog.Default()); err != nil {
			return err
		}
		defer leave()
		replicas = clusterNodes
	}
	f := &floor{conn: conn, member: cluster.Name, proxy: httputil.NewSingleHostReverseProxy(upstream)}
	f.proxy.Transport, f.proxy.BufferPool = client.Transport, &copyBuffers{}
	if err := f.openLog(ctx, log, replicas); err != nil {
		return err
	}
	if err := f.openQueue(ctx); err != nil {
		return err
	}
	server := httptest.NewServer(f)
	defer server.Close()
	fmt.Fprintln(out, "The floor is listening on", server.URL)
	<-ctx.Done()
	return nil
}

// openLog waits for a cluster to elect its leaders.
func (f *floor) openLog(ctx context.Context, conn *nats.Conn, replicas int) (err error) {
	if f.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(appendTimeout)); err != nil {
		return err
	}
	for deadline := time.Now().Add(startTimeout); ; {
		attempt, cancel := context.WithTimeout(ctx, time.Second) // nobody answers during an election
		if _, err = f.js.CreateStream(attempt, jetstream.StreamConfig{Name: "log", Subjects: []string{"log.*"}, Replicas: replicas}); err == nil {
			_, err = f.js.Publish(attempt, "log.first", nil)
		}
		cancel()
		if err == nil || time.Now().After(deadline) || work.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

func (f *floor) openQueue(ctx context.Context) error {
	js, err := jetstream.New(f.conn)
	if err != nil {
		return err
	}
	queue, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "call", Storage: jetstream.MemoryStorage, Retention: jetstream.WorkQueuePolicy})
	if err != nil {
		return err
	}
	worker, err := queue.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "worker"})
	if err != nil {
		return err
	}
	_, err = worker.Consume(func(call jetstream.Msg) {
		_ = f.conn.Publish(call.Headers().Get(replyHeader), call.Data()) // a lost answer fails its request
		_ = call.Ack()
	})
	if err != nil {
		return err
	}
	_, err = f.conn.Subscribe("answer.*", func(answer *nats.Msg) {
		if answered, ok := f.waiting.LoadAndDelete(answer.Subject); ok {
			close(answered.(chan struct{}))
		}
	})
	return err
}

func (f *floor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		return
	}
	ctx, session := r.Context(), f.member+cmp.Or(r.Header.Get(sessionHeader), r.Header.Get(agentHeader))
	f.must(http.NewResponseController(w).EnableFullDuplex()) // or an early first chunk closes the request under the proxy
	f.must(f.call(ctx, session))
	f.must(f.append(ctx, session))
	// The reply ends only when this returns, so the client waits for the rest too.
	f.proxy.ServeHTTP(unsized{w}, r)
	f.must(f.append(ctx, session))
	f.must(f.call(ctx, session))
}

// must breaks the connection, so that a request that skipped a step is never timed.
func (*floor) must(err error) {
	if err != nil {
		slog.Error("the floor failed", "error", err)
		panic(http.ErrAbortHandler)
	}
}

func (f *floor) append(ctx context.Context, session string) error {
	head, _ := f.heads.LoadOrStore(session, uint64(0))
	ack, err := f.js.Publish(ctx, "log."+session, f.payload[:], jetstream.WithExpectLastSequencePerSubject(head.(uint64)))
	if err == nil {
		f.heads.Store(session, ack.Sequence)
	}
	return err
}

func (f *floor) call(ctx context.Context, session string) error {
	answered := make(chan struct{})
	f.waiting.Store("answer."+session, answered)
	err := f.conn.PublishMsg(&nats.Msg{Subject: "call", Header: nats.Header{replyHeader: {"answer." + session}}, Data: f.payload[:callBytes]})
	if err != nil {
		return err
	}
	select {
	case <-answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unsized drops Content-Length, with which a client could stop reading early.
type unsized struct{ http.ResponseWriter }

func (u unsized) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func (u unsized) WriteHeader(status int) {
	u.Header().Del("Content-Length")
	u.ResponseWriter.WriteHeader(status)
}

// copyBuffers spares the proxy an allocation of 32 KiB a request.
type copyBuffers struct{ pool sync.Pool }

type copyBuffer = [32 << 10]byte

func (c *copyBuffers) Put(buffer []byte) { c.pool.Put((*copyBuffer)(buffer)) }

func (c *copyBuffers) Get() []byte {
	if buffer, ok := c.pool.Get().(*copyBuffer); ok {
		return buffer[:]
	}
	return new(copyBuffer)[:]
}
