//go:build unix

package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	idleFlush = 100 * time.Millisecond
	// quiet is well over the idle flush and a round of the sweeper.
	quiet = 1500 * time.Millisecond
	// stale is the model's answer to a node that has been paused.
	stale = "stale"
)

// fence is a cluster whose model can pause the node that calls it.
type fence struct {
	*cluster
	armed          atomic.Bool
	called, paused chan struct{}
}

func TestAPausedNodeWritesNothingWhenResumed(t *testing.T) {
	optIn(t)
	t.Parallel()
	f, respond := &fence{called: make(chan struct{}, 1), paused: make(chan struct{}, 1)}, witness()
	model := testmodel.Start(t, testmodel.Config{Respond: func(c *testmodel.Call) testmodel.Response {
		if !f.armed.Swap(false) {
			return respond(c)
		}
		f.called <- struct{}{}
		select {
		case <-f.paused:
		case <-c.Context.Done():
		}
		return testmodel.Response{Text: stale}
	}})
	f.cluster = startCluster(t, layout{}, "--upstream", model.URL, "--lease-term=3s", "--keep-recent-tokens=100", "--idle-flush", idleFlush.String())
	f.inMidStep(f.nodes[0], f.nodes[1])
	f.underALease(f.nodes[2], f.nodes[0])
}

func (f *fence) inMidStep(victim, other *node) {
	const session = "step"
	first := victim.insist(chatRequest(session, "1", false, tn.User("one"))).Text()
	interrupted := chatRequest(session, "2", false, tn.User("two"))
	outcome := f.pauseIn(victim, interrupted)
	second := other.insist(interrupted).Text()
	third := other.insist(chatRequest(session, "3", false, tn.User("three"))).Text()

	// Its client may get the reply that was stored meanwhile, or be told to retry.
	if reply := f.resume(session, victim, other, outcome); !mayRetry(reply) {
		assert.Equal(f.t, second, reply.Text(), "the step's first client got %s", describe(reply))
	}
	for _, n := range f.nodes {
		assert.Equal(f.t, []string{"one", first, "two", second, "three", third}, n.Session(session).Texts(), n.name)
	}
}

func (f *fence) underALease(victim, other *node) {
	const session = "lease"
	for i := range 6 {
		victim.insist(chatRequest(session, fmt.Sprint(i), false, tn.User(fmt.Sprint(i, strings.Repeat(padding, 5)))))
	}
	compact := request{method: http.MethodPost, path: sessionPath(session, "/compact"), body: tn.Object{}}
	outcome := f.pauseIn(victim, compact)
	// Nothing else changes, so only the end of its lease stands in the summary's way.
	await(f.t, "the lease expires", func() bool {
		return gjson.Get(other.events(session), `#(type=="lease.released").data.expired`).Bool()
	})

	reply := f.resume(session, victim, other, outcome)
	assert.False(f.t, reply.Get("compacted").Bool(), describe(reply))
	assert.True(f.t, victim.insist(compact).Get("compacted").Bool(), "a new compaction")
}

// pauseIn sends a request, and pauses the node in its model call. The model's answer
// is waiting when the node wakes.
func (f *fence) pauseIn(n *node, r request) <-chan tn.Response {
	f.armed.Store(true)
	outcome := make(chan tn.Response, 1)
	go func() { outcome <- n.attempt(3*patience, r) }()
	select {
	case <-f.called:
	case reply := <-outcome:
		require.FailNow(f.t, "the model was not called", describe(reply))
	}
	n.signal(syscall.SIGSTOP)
	// A signal takes a moment to stop every thread.
	await(f.t, n.name+" is silent", func() bool {
		return n.attempt(250*time.Millisecond, request{method: http.MethodGet, path: "/healthz"}).Err != nil
	})
	f.paused <- struct{}{}
	return outcome
}

// resume wakes the victim, checks that it adds nothing to the session's log, and
// returns its answer to the request that it was paused in.
func (f *fence) resume(session string, victim, other *node, outcome <-chan tn.Response) tn.Response {
	before, changed := "", time.Now()
	await(f.t, "the log is quiet", func() bool {
		if now := other.events(session); now != before {
			before, changed = now, time.Now()
		}
		return time.Since(changed) > quiet
	})
	victim.signal(syscall.SIGCONT)
	reply := <-outcome
	f.t.Logf("%s, resumed in the %s, answered %.200s", victim.name, session, describe(reply))
	assert.NoError(f.t, reply.Err)
	victim.awaitReady()
	// Once it has drained, it has written all that it ever will.
	victim.stop(syscall.SIGTERM)
	after := other.events(session)
	assert.Empty(f.t, gjson.Parse(after).Array()[len(gjson.Parse(before).Array()):], "written after the resume")
	assert.NotContains(f.t, after, `"`+stale+`"`)
	victim.start()
	f.awaitReady()
	return reply
}

// events returns a short session's log as a JSON array.
func (n *node) events(session string) string {
	return n.insist(request{method: http.MethodGet, path: sessionPath(session, "/events?limit=5000")}).Get("data").Raw
}
