//go:build unix

// Package chaos tests a cluster of three real processes under faults. The tests that
// start one run only if TURNPIPE_CHAOS is set, and scripts/chaos runs them at length.
//
// A seed fixes the faults, their order and victims, and what each client sends. It
// cannot fix how those interleave.
package chaos

import (
	"context"
	"flag"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the faults and the clients")
	minTurns = flag.Int64("turns", 300, "least number of turns")
)

const (
	// turnsPerRound is how many turns there are to each kill, pause and partition.
	turnsPerRound = 2000
	// recoveryLimit is how soon after a SIGKILL every session must have had a turn.
	recoveryLimit = 20 * time.Second
	// refusalLimit is how soon a node that knows it has no quorum must say so.
	refusalLimit = 5 * time.Second
)

func optIn(t *testing.T) {
	if os.Getenv("TURNPIPE_CHAOS") == "" {
		t.Skip("set TURNPIPE_CHAOS, or run scripts/chaos")
	}
}

func TestNoTurnIsLostDoubledOrReorderedByFaults(t *testing.T) {
	optIn(t)
	t.Parallel()
	t.Logf("seed %d, at least %d turns", *seed, *minTurns)
	model := testmodel.Start(t, testmodel.Config{Window: 1500, Respond: witness()})
	r := &run{load: startLoad(startCluster(t, "--upstream", model.URL, "--context-window=1500"), *seed), recoveries: map[string][]time.Duration{}}

	faults := r.plan(rand.New(rand.NewPCG(*seed, 0)), max(1, int(*minTurns/turnsPerRound)))
	share := *minTurns / int64(len(faults)+1)
	for i, inflict := range faults {
		r.awaitTurns(share * int64(i+1))
		inflict()
		r.awaitReady()
		r.awaitFlow(r.now())
	}
	r.awaitTurns(*minTurns)
	r.stop()
	require.NoError(t, context.Cause(r.ctx))
	r.report()

	operations, compactions := 0, int64(0)
	for _, s := range r.sessions {
		r.compare(s)
		assert.NoError(t, check(s.history), "the history of %s", s.key)
		operations, compactions = operations+len(s.history), compactions+r.nodes[0].Session(s.key).State().Get("compactions").Int()
	}
	assert.Empty(t, model.Rejected())
	assert.Positive(t, compactions)
	t.Logf("checked %d operations and every node's transcripts, with %d compactions among them", operations, compactions)
}

// run is a load, and what faults have done to it.
type run struct {
	*load
	// recoveries has, for each kind of fault, how long each took every session to get past.
	recoveries               map[string][]time.Duration
	rollingFrom, rollingUpTo time.Duration
}

// plan has each kind of fault go round the nodes, so that leaders get their share.
func (r *run) plan(random *rand.Rand, rounds int) []func() {
	order := random.Perm(clusterSize)
	faults := []func(){func() { r.rollingRestart(order) }}
	for _, fault := range []func(*node){r.kill, r.pause, r.partition} {
		victims := random.Perm(clusterSize)
		for round := range rounds {
			faults = append(faults, func() { fault(r.nodes[victims[round%clusterSize]]) })
		}
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (r *run) await(what string, condition func() bool) {
	r.t.Helper()
	await(r.t, what, func() bool {
		require.NoError(r.t, context.Cause(r.ctx))
		return condition()
	})
}

// awaitTurns is patient for as long as there is progress.
func (r *run) awaitTurns(count int64) {
	for done := r.turns.Load(); done < count; done = r.turns.Load() {
		r.await("there is another turn", func() bool { return r.turns.Load() > done })
	}
}

// awaitFlow returns how long after a moment every session had had a new turn.
func (r *run) awaitFlow(moment time.Duration) (longest time.Duration) {
	for _, s := range r.sessions {
		r.await(s.key+" has a turn", func() bool {
			acknowledged, found := s.firstTurnAfter(moment)
			longest = max(longest, acknowledged-moment)
			return found
		})
	}
	return longest.Round(time.Millisecond)
}

// outlast keeps a fault in place until the other two nodes have served every session.
func (r *run) outlast(kind string, n *node, since time.Duration) time.Duration {
	took := r.awaitFlow(since)
	r.recoveries[kind] = append(r.recoveries[kind], took)
	r.t.Logf("%s of %s at %v: every session had a turn within %v (%d turns so far)", kind, n.name, since.Round(time.Millisecond), took, r.turns.Load())
	return took
}

func (r *run) kill(n *node) {
	since := r.now()
	n.stop(syscall.SIGKILL)
	assert.Less(r.t, r.outlast("SIGKILL", n, since), recoveryLimit)
	n.start()
}

func (r *run) pause(n *node) {
	n.signal(syscall.SIGSTOP)
	r.outlast("pause", n, r.now())
	n.signal(syscall.SIGCONT)
}

// partition leaves clients their way to the node, which must refuse them.
func (r *run) partition(n *node) {
	n.isolate()
	since := r.now()
	r.await("the isolated "+n.name+" is not ready", func() bool {
		return n.attempt(patience, request{method: http.MethodGet, path: "/readyz"}).Status == http.StatusServiceUnavailable
	})
	r.t.Logf("the isolated %s was not ready after %v", n.name, (r.now() - since).Round(time.Millisecond))
	r.outlast("partition", n, since)
	// By now the node's copy of every session is stale. Had a write got in after all,
	// the history would not explain it.
	session := r.sessions[0].key
	for _, probe := range []request{
		chatRequest(session, "refused-chat", false, tn.User("refused")),
		commitRequest(session, "refused-commit", tn.User("refused"), tn.Assistant("refused")),
		readRequest(session, ""),
	} {
		reply := n.attempt(refusalLimit, probe)
		if assert.Equal(r.t, http.StatusServiceUnavailable, reply.Status, "%s at the isolated %s: %.300s", probe.path, n.name, describe(reply)) {
			assert.NotEmpty(r.t, reply.Header.Get("Retry-After"), probe.path)
		}
	}
	n.rejoin()
}

// rollingRestart goes on to the next node as soon as the last is ready, as an operator would.
func (r *run) rollingRestart(order []int) {
	r.rollingFrom = r.now()
	for _, i := range order {
		r.nodes[i].stop(syscall.SIGTERM)
		r.nodes[i].start()
		r.nodes[i].awaitReady()
	}
	r.rollingUpTo = r.now()
	r.t.Logf("rolling restart at %v: took %v", r.rollingFrom.Round(time.Millisecond), (r.rollingUpTo - r.rollingFrom).Round(time.Millisecond))
}

func (r *run) report() {
	r.t.Logf("%d turns in %v: %d tool loops, %d host commits (%d raced on two nodes); %d streams, %d reads, %d repeats",
		r.turns.Load(), r.now().Round(time.Second), r.toolLoops.Load(), r.commits.Load(), r.races.Load(), r.streams.Load(), r.reads.Load(), r.replays.Load())
	for _, kind := range []string{"SIGKILL", "pause", "partition"} {
		r.t.Logf("%s: %d, and the longest until every session had a turn was %v", kind, len(r.recoveries[kind]), slices.Max(r.recoveries[kind]))
	}
	var slowest, slowestRolling time.Duration
	var moved int
	var failed []string
	for _, retry := range r.retries {
		slowest = max(slowest, retry.ended-retry.began)
		if retry.began < r.rollingFrom || retry.began > r.rollingUpTo {
			continue
		}
		slowestRolling = max(slowestRolling, retry.ended-retry.began)
		// A client that tries each node once, with no wait between them, would have given up.
		if moved++; len(retry.failures) >= clusterSize {
			failed = append(failed, strings.Join(retry.failures[:clusterSize], "\n"))
		}
	}
	r.t.Logf("%d requests, %d of them retried, the slowest of those in %v", r.requests.Load(), len(r.retries), slowest.Round(time.Millisecond))
	r.t.Logf("rolling restart: %d requests moved on to another node, the slowest in %v, and %d failed", moved, slowestRolling.Round(time.Millisecond), len(failed))
	assert.Positive(r.t, moved, "the rolling restart met no request")
	assert.Zero(r.t, len(failed), "requests that no node served in the rolling restart, such as:\n%s", strings.Join(failed[:min(5, len(failed))], "\n\n"))
}

// compare requires the same transcript of every node, ids and all, and adds it to the history.
func (r *run) compare(s *session) {
	var first []string
	for i, n := range r.nodes {
		var entries []string
		for _, entry := range n.List(sessionPath(s.key, "/messages?limit=5000")) {
			entries = append(entries, entry.Raw)
		}
		if i == 0 {
			first = entries
		}
		assert.True(r.t, slices.Equal(first, entries), "%s differs: %d entries at %s, and %d at %s", s.key, len(first), r.nodes[0].name, len(entries), n.name)
		(&client{load: r.load, next: i}).read(s)
	}
	require.NoError(r.t, context.Cause(r.ctx), "the last read of %s", s.key)
}
