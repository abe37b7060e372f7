package backend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// refreshAfter is the age at which an answer is renewed behind a request, and retryAfter that of a failure.
	refreshAfter = 5 * time.Minute
	retryAfter   = 30 * time.Second
	// staleAfter is the age at which limits are too old to size a prompt by, so that a request waits for new ones.
	staleAfter = 15 * time.Minute

	maxDiscoveries    = 4096
	maxModelNameBytes = 512
)

// subject is what a server is asked about. A question with a client's key and headers has its own
// answers, so that one which is refused costs the others nothing. Any other has nothing of a client's.
type subject struct {
	backend, model, tenant string
	key                    [sha256.Size]byte
}

// discoveries holds what servers have told, and runs the questions. A question outlives the
// request that began it, since others may be waiting for its answer.
type discoveries struct {
	known *lru.Cache[subject, *discovery]
	now   func() time.Time
	// open ends when the router is closed.
	open  context.Context
	close context.CancelFunc
}

func newDiscoveries() *discoveries {
	all := &discoveries{now: time.Now}
	all.known, _ = lru.New[subject, *discovery](maxDiscoveries) // fails only for a size below 1
	all.open, all.close = context.WithCancel(context.Background())
	return all
}

// discovery is the state of the questions about one subject.
type discovery struct {
	mu   sync.Mutex
	told told
	// asked is when the last question ended, and err is its failure.
	asked time.Time
	err   error
	// doubted says that a call has since suggested another answer.
	doubted bool
	// replied says that the model has answered a call.
	replied bool
	// asking is closed at the end of the question in flight, and is nil without one.
	asking chan struct{}
}

// Close ends the questions in flight.
func (r *Router) Close() { r.discoveries.close() }

// subjectOf returns a nil client for a model that has no server to ask.
func (r *Router) subjectOf(b Backend, model string, target turn.Target) (*Client, subject) {
	s := subject{backend: target.Backend, model: cmp.Or(target.Name, model)}
	client, overHTTP := b.(*Client)
	if !overHTTP || client.isOffline() || s.model == "" || len(s.model) > maxModelNameBytes {
		return nil, s
	}
	if !client.clientKey || client.caller == nil {
		return client.as(nil), s
	}
	s.tenant, s.key = r.tenant, sha256.Sum256([]byte(client.caller.key()))
	return client, s
}

// discoveryOf returns nil for a model that has not been asked about.
func (r *Router) discoveryOf(b Backend, model string, target turn.Target) *discovery {
	_, s := r.subjectOf(b, model, target)
	d, _ := r.discoveries.known.Get(s)
	return d
}

// told returns what a model's server has said so far.
func (r *Router) told(b Backend, model string, target turn.Target) told {
	d := r.discoveryOf(b, model, target)
	if d == nil {
		return told{}
	}
	limits := d.limits()
	if client, overHTTP := b.(*Client); overHTTP && client.asksForLongContext() {
		limits.window = 0
	}
	return limits
}

// Discover asks a model's server for its limits, for [Router.Describe]. It waits only if there is
// no answer to go by, and makes no request while the last one is fresh.
func (r *Router) Discover(ctx context.Context, model string) {
	limits, err := r.Routes().route(model)
	client, s := r.subjectOf(r.backend(r.chooseAPI(model, limits.Target)), model, limits.Target)
	if err != nil || client == nil || r.Routes().NoDiscovery {
		return
	}
	d, known := r.discoveries.known.Get(s)
	if !known {
		d, s.model = &discovery{}, strings.Clone(s.model) // the name may be part of a large request
		if first, raced, _ := r.discoveries.known.PeekOrAdd(s, d); raced {
			d = first
		}
	}
	answered, isMine := d.begin(r.discoveries.now())
	if isMine {
		go r.ask(client, model, s, d)
	}
	if answered != nil {
		select {
		case <-answered:
		case <-ctx.Done():
		}
	}
}

func (r *Router) ask(client *Client, model string, s subject, d *discovery) {
	limits, err := client.askLimits(r.discoveries.open, s.model)
	logger := r.logger.With("backend", cmp.Or(s.backend, "upstream"), "model", s.model)
	switch before := d.limits(); {
	case err != nil:
		logger.Debug("could not ask for the model's limits", "error", err)
		limits = before
	case limits != before:
		logger.Info("the server has told the model's limits", "window", limits.window, "cap", limits.maxOutput)
		if before.window > 0 && limits.window != before.window {
			r.lessons.forgetWindow(model)
		}
	}
	d.end(limits, err, r.discoveries.now())
}

func (d *discovery) limits() told {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.told
}

func (d *discovery) end(limits told, err error, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.told, d.err, d.asked = limits, err, now
	d.doubted = false
	close(d.asking)
	d.asking = nil
}

// begin returns what to wait for, if anything, and whether the caller is to ask.
func (d *discovery) begin(now time.Time) (answered <-chan struct{}, isMine bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	age := now.Sub(d.asked)
	isDue := d.asked.IsZero() || d.doubted || age > refreshAfter || d.err != nil && age > retryAfter
	if isDue && d.asking == nil {
		d.asking, isMine = make(chan struct{}), true
	}
	// A server that has let a question time out holds up no second request.
	hangs := errors.Is(d.err, context.DeadlineExceeded)
	if d.asked.IsZero() || !hangs && (d.doubted || age > staleAfter && d.told != told{}) {
		return d.asking, isMine
	}
	return nil, isMine
}

// noteCall takes the outcome of a call to the model. A server that was away or lacked the model
// may come back with other limits, and a first reply shows that the model has been loaded.
func (d *discovery) noteCall(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		if !d.replied && errors.Is(d.err, errNotLoaded) {
			d.doubted, d.err = true, errNotLoaded // a load that timed out has ended now
		}
		d.replied = true
		return
	}
	failure, failed := errors.AsType[*wire.Failure](err)
	if failed && (failure.Kind == wire.KindUnreachable || failure.Status == http.StatusNotFound || d.err != nil && failure.Status/100 == 5) {
		d.doubted = true
	}
}

func (d *discovery) doubt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.doubted = true
}
