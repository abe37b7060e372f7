package gateway

import (
	"net/http"
	"sync"

	"github.com/turnpipe/turnpipe/internal/share"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// memoryPerEntry is what each entry of a transcript costs while its session is in use, with its garbage.
const memoryPerEntry = 3000

// heldSessions are the sessions whose memory is counted. A session is in memory once, however
// many requests use it, so only the first of them is charged. Its zero value is ready.
type heldSessions struct {
	mu     sync.Mutex
	byName map[turn.Name]*heldSession
}

type heldSession struct {
	requests int
	// claim is what the first request has left behind for the others, if it has ended.
	claim *share.Claim
}

// holdSession makes room for a session, which the smallest request brings into memory whole.
// The caller must leave, before its request's load is released.
func (g *Gateway) holdSession(r *http.Request, name turn.Name) (leave func(), _ error) {
	l, isBounded := r.Context().Value(loadKey{}).(*load)
	head, err := g.Pipeline.Head(name.Subject())
	if !isBounded || err != nil || head.Length == 0 { // a live tail loads no session, and the route reports an error itself
		return func() {}, nil
	}
	if !g.held.join(name, false) {
		weight := head.Length * memoryPerEntry
		if err := g.holdMemory(r, weight); err != nil {
			return nil, err
		}
		l.session = weight
		g.held.join(name, true)
	}
	return func() { g.held.leave(name, l) }, nil
}

// join reports whether it has counted the request, which it does if that or an earlier one is charged.
func (h *heldSessions) join(name turn.Name, isCharged bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName[name] == nil {
		if !isCharged {
			return false
		}
		if h.byName == nil {
			h.byName = map[turn.Name]*heldSession{}
		}
		h.byName[name] = &heldSession{}
	}
	h.byName[name].requests++
	return true
}

func (h *heldSessions) leave(name turn.Name, l *load) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.byName[name]
	held.requests--
	switch {
	case held.requests == 0:
		delete(h.byName, name)
		if held.claim != nil {
			held.claim.Release()
		}
	case held.claim == nil && l.session > 0:
		held.claim = l.memory.Split(l.session)
	}
}
