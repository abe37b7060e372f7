//go:build unix

// Package chaos tests a cluster of three real processes under faults. The tests that
// start one run only if TURNPIPE_CHAOS is set, and scripts/chaos runs them at length.
//
// A seed fixes the faults, their order and victims, and what each client sends. It
// cannot fix how those interleave.
package chaos

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the faults and the clients")
	minTurns = flag.Int64("turns", 300, "least number of turns")
	rounds   = flag.Int("rounds", 0, "faults of each kind (default: by the number of turns)")
)

const (
	optInVariable = "TURNPIPE_CHAOS"
	// releasedVariable names a binary of the last release, which the run then starts on.
	releasedVariable = "TURNPIPE_RELEASED"
)

func optIn(t *testing.T) {
	if os.Getenv(optInVariable) == "" {
		t.Skip("set TURNPIPE_CHAOS, or run scripts/chaos")
	}
}

func TestNoTurnIsLostDoubledOrReorderedByFaults(t *testing.T) {
	optIn(t)
	t.Parallel()
	t.Logf("seed %d, at least %d turns", *seed, *minTurns)
	random := rand.New(rand.NewPCG(*seed, 0))
	model := testmodel.Start(t, testmodel.Config{Window: 1500, Respond: witness(), OnlyRejected: true})
	r := startRun(t, random, "--upstream", model.URL, "--context-window=1500")

	faults := r.plan(random, cmp.Or(*rounds, min(max(1, int(*minTurns/turnsPerRound)), maxRounds)))
	if !r.upgraded.Load() {
		faults = slices.Insert(faults, 0, r.upgrade)
	}
	share := *minTurns / int64(len(faults)+1)
	for i, inflict := range faults {
		r.awaitTurns(share * int64(i+1))
		r.awaitFlow(r.now())
		inflict()
		r.awaitReady()
		r.awaitCopies()
	}
	r.awaitFlow(r.now())
	r.awaitTurns(*minTurns)
	r.stop()
	require.NoError(t, context.Cause(r.ctx))
	r.reportLoad()
	assert.Empty(t, model.Rejected())

	if *minTurns < turnsPerRound {
		// Raft's logs are cut within minutes, or at a stop, which is all that a short run has time for.
		for _, n := range r.nodes {
			n.restart()
		}
	}
	erasure := r.awaitErasure()
	r.checkLedger()
	r.awaitCopies()
	for _, n := range r.nodes {
		report := n.job("verify")
		require.True(t, report.Get("ok").Bool(), "verify at %s: %.3000s", n.name, report.Raw)
	}
	t.Logf("at the end: %d sessions are the same on every node, %d are deleted and after %v in no file, and each node has every stream and verifies",
		len(r.ledger.kept), len(r.ledger.deleted), erasure)
}

// run is a load, and what faults have done to it.
type run struct {
	*load
	// small is the node whose disk can be filled, or nil.
	small *node
	// recoveries has, for each kind of fault, how long each took every session to get past.
	recoveries map[string][]time.Duration
}

func startRun(t *testing.T, random *rand.Rand, flags ...string) *run {
	layout, small := layout{outdated: os.Getenv(releasedVariable) != ""}, random.IntN(clusterSize)
	if !layout.outdated {
		t.Logf("no rolling upgrade: %s names no binary of the last release", releasedVariable)
	}
	if disk, err := mountDisk(t); err == nil {
		layout.disks = map[int]string{small: disk}
	} else {
		t.Logf("no full disks: %v", err)
	}
	r := &run{load: startLoad(startCluster(t, layout, flags...), *seed), recoveries: map[string][]time.Duration{}}
	if layout.disks != nil {
		r.small = r.nodes[small]
	}
	return r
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

// awaitFlow returns how long after a moment every lane had had a new turn.
func (r *run) awaitFlow(moment time.Duration) time.Duration {
	for _, l := range r.lanes {
		r.await(l.name+" has a turn", func() bool { return l.latestTurn.Load() > int64(moment) })
	}
	return (r.now() - moment).Round(100 * time.Millisecond)
}

// awaitCopies waits until the members are the three nodes, and each has a current copy of every stream.
func (r *run) awaitCopies() {
	var names []string
	for _, n := range r.nodes {
		names = append(names, n.name)
	}
	slices.Sort(names)
	// The streams are the log, the bodies, the control log and the bus's queue.
	all := `["` + strings.Join(names, `","`) + `"]`
	want := "[" + strings.Join(slices.Repeat([]string{all}, 4), ",") + "]"
	for began := time.Now(); ; time.Sleep(pollEvery) {
		require.NoError(r.t, context.Cause(r.ctx))
		view := r.nodes[0].attempt(patience, get(adminPath+"nodes")).Body
		if gjson.Get(view, "nodes.#.name").Raw == all && gjson.Get(view, "streams.#.current").Raw == want {
			return
		}
		require.Less(r.t, time.Since(began), copyPatience(), "there are not three copies of everything: %s", view)
	}
}

func (r *run) reportLoad() {
	t := r.t
	t.Logf("%d turns in %v, %.0f a second", r.turns.Load(), r.now().Round(time.Second), float64(r.turns.Load())/r.now().Seconds())
	t.Logf("among them: %d tool loops, %d host commits (%d raced on two nodes), %d whole histories (%d edited), %d large bodies, %d compactions",
		r.toolLoops.Load(), r.commits.Load(), r.races.Load(), r.resent.Load(), r.edits.Load(), r.largeBodies.Load(), r.compactions.Load())
	t.Logf("%d requests: %d streams, %d reads, %d repeats, %d retried (the slowest in %v); %d operations are linearizable",
		r.requests.Load(), r.streams.Load(), r.reads.Load(), r.replays.Load(), r.retries.count, r.retries.slowest.Round(time.Millisecond), r.operations.Load())
	for _, kind := range slices.Sorted(maps.Keys(r.recoveries)) {
		t.Logf("%-10s %3d times, and every session had a turn within %v", kind, len(r.recoveries[kind]), slices.Max(r.recoveries[kind]))
	}
	unserved := r.retries.unserved
	t.Logf("rolling restart: %d requests moved on to another node, and %d failed", r.retries.inRestart, len(unserved))
	assert.Positive(t, r.retries.inRestart, "the rolling restart met no request")
	assert.Zero(t, len(unserved), "requests that no node served in the rolling restart, such as:\n%s", strings.Join(unserved[:min(5, len(unserved))], "\n\n"))
	assert.Positive(t, r.compactions.Load())
	assert.NotEmpty(t, r.ledger.deleted)
}
