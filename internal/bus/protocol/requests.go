package protocol

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/turnpipe/turnpipe/engine"
)

// requester makes NATS requests in which either direction may have several parts. All share
// one subscription, since one for each would cost more than most requests do.
type requester struct {
	conn  *nats.Conn
	inbox string
	// closed is closed with the connection. Until then a leased runtime works, though its worker has stopped.
	closed chan struct{}
	made   atomic.Uint64
	// open holds an *openRequest by its reply subject.
	open sync.Map
}

type openRequest struct {
	// parts is used by the subscription's goroutine alone.
	parts Joiner
	// text and err are set before done is closed.
	text []byte
	err  error
	done chan struct{}
}

func newRequester(conn *nats.Conn) (*requester, error) {
	r := &requester{conn: conn, inbox: conn.NewInbox() + ".", closed: make(chan struct{})}
	responses, err := conn.Subscribe(r.inbox+"*", r.receive)
	if err != nil {
		return nil, err
	}
	responses.SetClosedHandler(func(string) { close(r.closed) })
	// Each open request has its own bound, and receive never waits.
	return r, responses.SetPendingLimits(-1, -1)
}

func (r *requester) ask(ctx context.Context, subject string, body []byte) ([]byte, error) {
	reply := r.inbox + strconv.FormatUint(r.made.Add(1), 10)
	request := &openRequest{parts: Joiner{Limit: maxMessageBytes}, done: make(chan struct{})}
	r.open.Store(reply, request)
	defer r.open.Delete(reply)
	if err := Send(r.conn, subject, reply, body); err != nil {
		return nil, err
	}
	select {
	case <-request.done:
		return request.text, request.err
	case <-r.closed:
		return nil, nats.ErrConnectionClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *requester) receive(msg *nats.Msg) {
	const noResponders = "503"
	found, isOpen := r.open.Load(msg.Subject)
	if !isOpen {
		return
	}
	request := found.(*openRequest)
	text, complete, err := request.parts.Add(msg)
	if msg.Header.Get("Status") == noResponders {
		err = engine.ErrLeaseEnded // its host is gone
	}
	if complete || err != nil {
		r.open.Delete(msg.Subject)
		request.text, request.err = text, err
		close(request.done)
	}
}
