package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/bus/protocol"
)

// laterTerm is how long a later runtime lasts after a call has asked for it.
const laterTerm = 15 * time.Minute

// laterRuntimes holds one subject for each plugin and session. An engine may ask at every call, and a
// subject for each would grow with the calls.
type laterRuntimes struct {
	mu   sync.Mutex
	lent map[laterKey]*laterRuntime
}

type laterKey struct{ queue, sessionID string }

type laterRuntime struct {
	subject  string
	requests *pendingCall
	expiry   *time.Timer
}

// lendLater serves the runtime that the call's lends for later, in place of the one that an earlier call's lent.
func (p *pendingCall) lendLater(ctx context.Context, _ struct{}) (protocol.Later, error) {
	deferrer, can := (*p.runtime.Load()).(engine.Deferrer)
	if !can {
		return protocol.Later{}, errors.New("only a call's own runtime lends one for later")
	}
	runtime, err := deferrer.Later(ctx)
	if err != nil {
		return protocol.Later{}, err
	}
	return protocol.Later{Host: p.host.serveLater(laterKey{p.queue, p.req.SessionID}, runtime)}, nil
}

func (h *Host) serveLater(key laterKey, runtime engine.Runtime) (subject string) {
	all := &h.later
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.lent[key]; l != nil && l.expiry.Stop() {
		l.requests.runtime.Store(&runtime)
		l.expiry.Reset(laterTerm)
		return l.subject
	}
	l := &laterRuntime{subject: protocol.HostSubject(h.cfg.Name, key.queue, rand.Text())}
	l.requests = h.track(h.open, key.queue, l.subject, Request{Runtime: runtime}, nil)
	l.expiry = time.AfterFunc(laterTerm, func() {
		l.requests.end()
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.lent[key] == l {
			delete(all.lent, key)
		}
	})
	if all.lent == nil {
		all.lent = map[laterKey]*laterRuntime{}
	}
	all.lent[key] = l
	return l.subject
}
