package gateway

import (
	"io"
	"net/http"
	"sync"
)

// gauge counts something that is in flight.
type gauge struct {
	mu   sync.Mutex
	used int
}

// take adds n to the held that the caller has, if the total stays within limit. A caller
// that is alone may pass the limit, or no retry could ever succeed.
func (g *gauge) take(n, held, limit int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	fits := n == 0 || n <= limit-g.used || g.used == held
	if fits {
		g.used += n
	}
	return fits
}

func (g *gauge) give(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.used -= n
}

func overloaded(what string, limit int, setting string) error {
	return refuse(http.StatusServiceUnavailable, codeOverloaded, "", "the gateway is at its limit of %d %s in flight (%s): try again", limit, what, setting)
}

// bounded refuses a request that the gateway has no room for. Live tails have a bound of their own.
func (g *Gateway) bounded(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.Pattern == watchRoute || r.Pattern == eventsRoute && wantsTail(r) {
			return h(w, r)
		}
		if limit := g.limits.Load().Requests; !g.requests.take(1, 0, limit) {
			return overloaded("requests", limit, "max-requests")
		}
		defer func() {
			g.bodyBytes.give(callerOf(r).heldBytes)
			g.requests.give(1)
		}()
		return h(w, r)
	}
}

// holdBytes counts n more bytes of a body, until its request ends.
func (g *Gateway) holdBytes(r *http.Request, n int) error {
	c, limit := callerOf(r), g.limits.Load().InflightBytes
	if !g.bodyBytes.take(n, c.heldBytes, limit) {
		return overloaded("bytes of requests", limit, "max-inflight-bytes")
	}
	c.heldBytes += n
	return nil
}

// meteredReader counts a body of unknown length as it arrives.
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
