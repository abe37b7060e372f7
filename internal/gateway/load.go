package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// pools are what requests take of the gateway, and tenants share.
type pools struct {
	requests, bodyBytes, memory, imports, tails share.Pool
}

// load is what one request holds for its body and its session. Only its handler's goroutine may use it.
type load struct {
	bodyBytes, memory *share.Claim
	// arrived counts its bytes, and weight is the most memory that it has asked for.
	arrived, weight int
	// body is what parsing its body weighs, and sessions what it is now charged for those that it uses.
	body, sessions int
	// largestSession is the weight of the largest that it has used, whichever request was charged.
	largestSession int
}

func (l *load) release() {
	l.bodyBytes.Release()
	l.memory.Release()
}

// awaitModel gives back the memory that only the making of a prompt needed.
func (l *load) awaitModel() { l.memory.Lower(max(l.weight/waitingDivisor, l.sessions)) }

type loadKey struct{}

func loadOf(r *http.Request) *load { return r.Context().Value(loadKey{}).(*load) }

// overloaded words a pool's refusal for the client. Any other error, or none, is returned as it is.
func overloaded(err error, limit int, what string) error {
	if !errors.Is(err, share.ErrFull) {
		return err
	}
	return refuse(http.StatusServiceUnavailable, codeOverloaded, "", "the gateway is at its limit of %d %s: try again", limit, what)
}

// bounded refuses a request that the gateway has no room for. Live tails have a bound of their own.
func (g *Gateway) bounded(h handler) handler {
	admitted := func(w http.ResponseWriter, r *http.Request) error {
		tenant, limit := callerOf(r).tenant, g.limits.Load().Requests
		place := g.pools.requests.Claim(tenant)
		defer place.Release()
		if err := place.Raise(r.Context(), 1, limit); err != nil {
			return overloaded(err, limit, "requests in flight (max-requests)")
		}
		l := &load{bodyBytes: g.pools.bodyBytes.Claim(tenant), memory: g.pools.memory.Claim(tenant)}
		defer l.release()
		return h(w, r.WithContext(context.WithValue(r.Context(), loadKey{}, l)))
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Pattern == watchRoute || r.Pattern == eventsRoute && wantsTail(r) {
			return h(w, r)
		}
		err := admitted(w, r)
		if e, refused := errors.AsType[*apiError](err); refused && (e.code == codeOverloaded || e.code == codeRateLimited) {
			discardBody(w, r)
		}
		return err
	}
}

// discardBody reads what is left of a refused request, since a client that is cut off while it sends never learns why.
func discardBody(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout)) // a writer without deadlines is a test's
	_, _ = io.Copy(io.Discard, r.Body)                                              // the refusal is sent in any case
}

// holdBytes counts n more bytes of a body, until its request ends.
func (g *Gateway) holdBytes(r *http.Request, n int) error {
	l, limit := loadOf(r), g.limits.Load().InflightBytes
	l.arrived += n
	if err := l.bodyBytes.Raise(r.Context(), l.arrived, limit); err != nil {
		l.release() // at once, so that the requests beside it need not be refused too
		return overloaded(err, limit, "bytes of requests in flight (max-inflight-bytes)")
	}
	return g.holdMemory(r, l.arrived*memoryPerHeldByte)
}

// holdMemory makes room for all that a request will take.
func (g *Gateway) holdMemory(r *http.Request, weight int) error {
	l, limit := loadOf(r), g.limits.Load().InflightMemory
	l.weight = max(l.weight, weight)
	return overloaded(l.memory.Raise(r.Context(), weight, limit), limit, "bytes of memory for requests in flight (max-inflight-memory)")
}

// checkFits refuses a body that the gateway could not survive, even with no other request beside it.
// The body's session counts too, so none grows beyond what can still be read, exported and deleted.
func (g *Gateway) checkFits(l *load) error {
	most := max(g.MachineMemory/2, g.limits.Load().InflightMemory)
	if l.body == 0 || l.body+l.largestSession <= most {
		return nil
	}
	what, remedy := "the body", "Send less"
	if l.body <= most {
		what, remedy = "the body and its session", "Go on in a new session"
	}
	return refuse(http.StatusRequestEntityTooLarge, string(turn.CodeTooLarge), "body",
		"%s would take more than the limit of %d bytes of memory for one request, which is half the machine's, or max-inflight-memory if that is more. %s, or raise that setting",
		what, most, remedy)
}

// meteredReader counts a body as it arrives. A length that is only declared holds nothing.
type meteredReader struct {
	io.Reader
	gateway *Gateway
	request *http.Request
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if full := m.gateway.holdBytes(m.request, n); full != nil {
		return 0, full
	}
	return n, err
}
