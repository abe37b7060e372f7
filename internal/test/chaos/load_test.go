//go:build unix

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

const (
	// attemptTimeout is how long a client waits for one node.
	attemptTimeout = 5 * time.Second
	// backOff is how long it waits once every node has failed it.
	backOff = 100 * time.Millisecond

	wantsTool = " use a tool"
	// padding brings a compaction every dozen turns or so.
	padding = " and so on and so on and so on and so on and so on and so on and so on and so on"
)

// label returns a message's first word.
func label(text string) string {
	first, _, _ := strings.Cut(text, " ")
	return first
}

// witness is a model whose every reply is different, and names the message before
// the one that it answers.
func witness() func(*testmodel.Call) testmodel.Response {
	var replies atomic.Int64
	return func(c *testmodel.Call) testmodel.Response {
		if c.Summary {
			return testmodel.Default(c)
		}
		saw := nothing
		if n := len(c.Messages); n > 1 {
			saw = label(c.Messages[n-2].Text)
		}
		response := testmodel.Response{Text: fmt.Sprintf("reply%d saw %s", replies.Add(1), saw)}
		if strings.HasSuffix(c.LastText(), wantsTool) {
			response.ToolCalls = []testmodel.ToolCall{{ID: "call_0", Name: "read"}}
		}
		return response
	}
}

// load is the clients of a cluster. Its times count from its start.
type load struct {
	*cluster
	lanes []*lane
	began time.Time
	// ctx ends with the first broken promise, which is its cause.
	ctx      context.Context
	fail     context.CancelCauseFunc
	stopping atomic.Bool
	running  sync.WaitGroup
	// upgraded says that requests go to the nodes of this build, and restarting that those are
	// in a rolling restart.
	upgraded, restarting atomic.Bool
	// seenOnDisk is set by [load.seeBeforeDeletion].
	seenOnDisk atomic.Bool

	turns, streams, toolLoops, commits, races, reads, replays, requests atomic.Int64
	resent, edits, largeBodies, operations, compactions                 atomic.Int64

	ledger  ledger
	retries retries
}

func startLoad(c *cluster, seed uint64) *load {
	l := &load{cluster: c, began: time.Now()}
	l.upgraded.Store(!c.nodes[0].outdated.Load())
	l.ctx, l.fail = context.WithCancelCause(c.t.Context())
	id := 0
	for i, kind := range laneKinds {
		ln := &lane{laneKind: kind, load: l, name: fmt.Sprint("s", i)}
		for range kind.writers {
			id++
			ln.clients = append(ln.clients, &client{load: l, id: id, next: id, random: rand.New(rand.NewPCG(seed, uint64(id)))})
		}
		l.lanes = append(l.lanes, ln)
	}
	for _, ln := range l.lanes {
		l.running.Go(ln.run)
	}
	c.t.Cleanup(l.running.Wait)
	return l
}

func (l *load) now() time.Duration { return time.Since(l.began) }

func (l *load) isOver() bool { return l.stopping.Load() || l.ctx.Err() != nil }

// stop lets each client finish its turn, and each lane check its session.
func (l *load) stop() {
	l.stopping.Store(true)
	l.running.Wait()
}

// countTurn takes when the turn began. One that was in flight at a fault proves nothing about it.
func (l *load) countTurn(s *session, began time.Duration) {
	l.turns.Add(1)
	s.turns.Add(1)
	s.lane.latestTurn.Store(int64(began))
}

// retries sums up the requests that their first node did not serve.
type retries struct {
	mu      sync.Mutex
	count   int
	slowest time.Duration
	// inRestart counts those that began in a rolling restart. unserved has the failures of those
	// that a client would have given up on, if it tried each node once with no wait between them.
	inRestart int
	unserved  []string
}

func (r *retries) add(took time.Duration, failures []string, inRestart bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	r.slowest = max(r.slowest, took)
	if !inRestart {
		return
	}
	r.inRestart++
	if len(failures) >= clusterSize {
		r.unserved = append(r.unserved, strings.Join(failures[:clusterSize], "\n"))
	}
}
