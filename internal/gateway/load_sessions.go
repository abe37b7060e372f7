package gateway

import (
	"net/http"
	"sync"

	"github.com/turnpipe/turnpipe/internal/share"
)

// What a session costs in memory while it is in use, with its garbage.
const (
	memoryPerEntry   = 3000
	memoryPerLogByte = 2
	// loadingPerLogByte comes on top of that, while its frames are read and decoded.
	loadingPerLogByte = 2
)

// heldSessions are the sessions whose memory is counted. A session is in memory once, however
// many requests use it, so only the first of them is charged. Its zero value is ready.
type heldSessions struct {
	mu        sync.Mutex
	bySubject map[string]*heldSession
}

type heldSession struct {
	requests int
	// claim is what the first request has left behind for the others, if it has ended.
	claim *share.Claim
}

// holdSession makes room for a session, which the smallest request brings into memory whole.
// The caller must leave, before its request's load is released.
func (g *Gateway) holdSession(r *http.Request, subject string) (leave func(), _ error) {
	l, isBounded := r.Context().Value(loadKey{}).(*load)
	weight, loading := g.weigh(subject)
	if !isBounded || weight == 0 { // a live tail loads no session
		return func() {}, nil
	}
	l.largestSession = max(l.largestSession, weight)
	if err := g.checkFits(l); err != nil {
		return nil, err
	}
	if g.held.join(subject, false) {
		return func() { g.held.leave(subject, l.memory, 0) }, nil
	}
	if err := g.holdMemory(r, max(l.body, l.sessions+weight+loading)); err != nil {
		return nil, err
	}
	l.sessions += weight
	g.held.join(subject, true)
	return func() {
		l.sessions -= weight
		g.held.leave(subject, l.memory, weight)
	}, nil
}

// weigh returns what a session takes in memory, and what loading it adds to that. A fork is loaded from
// its parents' logs too. One that cannot be read weighs nothing, and the route reports that itself.
func (g *Gateway) weigh(subject string) (weight, loading int) {
	head, err := g.Pipeline.Head(subject)
	entries, logBytes := head.Length, 0
	for err == nil && head.Exists() {
		logBytes += head.LogBytes
		origin := head.Origin
		if origin == nil || origin.Frame == 0 || head.Detached != 0 {
			break
		}
		head, err = g.Pipeline.Head(origin.Parent(head.Tenant))
		// A parent is less deep than its child, which ends the loop whatever an imported file has said.
		if head.ID != origin.SessionID || head.Origin != nil && head.Origin.Depth >= origin.Depth {
			break
		}
	}
	return entries*memoryPerEntry + logBytes*memoryPerLogByte, logBytes * loadingPerLogByte
}

// join reports whether it has counted the request, which it does if that or an earlier one is charged.
func (h *heldSessions) join(subject string, isCharged bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bySubject[subject] == nil {
		if !isCharged {
			return false
		}
		if h.bySubject == nil {
			h.bySubject = map[string]*heldSession{}
		}
		h.bySubject[subject] = &heldSession{}
	}
	h.bySubject[subject].requests++
	return true
}

// leave takes a request's claim, and how much of that it was charged for the session.
func (h *heldSessions) leave(subject string, claim *share.Claim, charged int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.bySubject[subject]
	held.requests--
	switch {
	case held.requests == 0:
		delete(h.bySubject, subject)
		if held.claim != nil {
			held.claim.Release()
		}
	case held.claim == nil && charged > 0:
		held.claim = claim.Split(charged)
	}
}
