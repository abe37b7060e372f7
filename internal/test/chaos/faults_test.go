//go:build unix

package chaos

import (
	"math/rand/v2"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const (
	// There is a fault of each kind to each turnsPerRound, up to maxRounds. That is every way of
	// replacing a machine in each of the three places. More would add mostly waiting.
	turnsPerRound, maxRounds = 2000, 12
	// recoveryLimit is how soon after a SIGKILL every session must have had a turn.
	recoveryLimit = 20 * time.Second
	// refusalLimit is how soon a node that knows it has no quorum must say so.
	refusalLimit = 5 * time.Second
)

// plan has each kind of fault go round the nodes, so that leaders get their share.
func (r *run) plan(random *rand.Rand, rounds int) []func() {
	order := random.Perm(clusterSize)
	faults := []func(){func() { r.rollingRestart(order) }}
	add := func(count int, fault func(round int, n *node)) {
		victims := random.Perm(clusterSize)
		for round := range count {
			faults = append(faults, func() { fault(round, r.nodes[victims[round%clusterSize]]) })
		}
	}
	for _, fault := range []func(*node){r.kill, r.pause, r.partition} {
		add(rounds, func(_ int, n *node) { fault(n) })
	}
	replacements := []func(*node){r.removeAndReplace, r.replaceAndRemove, r.retire, r.replaceDisk}
	add(rounds, func(round int, n *node) { replacements[round%len(replacements)](n) })
	if r.small != nil {
		add(rounds, func(round int, _ *node) { r.fillDisk(round%2 == 1) })
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// outlast keeps a fault in place until the other two nodes have served every lane.
func (r *run) outlast(kind string, n *node, since time.Duration) time.Duration {
	took := r.awaitFlow(since)
	r.recoveries[kind] = append(r.recoveries[kind], took)
	r.t.Logf("%6d turns, %v: %s of %s, and every session had a turn within %v", r.turns.Load(), since.Round(time.Second), kind, n.name, took)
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
		return n.readiness().Status == http.StatusServiceUnavailable
	})
	r.outlast("partition", n, since)
	// By now the node's copy of every session is stale. Had a write got in after all,
	// the history would not explain it.
	session := r.lanes[0].readable.Load().key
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
	r.restarting.Store(true)
	defer r.restarting.Store(false)
	for _, i := range order {
		r.nodes[i].restart()
	}
	r.t.Logf("%6d turns, %v: rolling restart", r.turns.Load(), r.now().Round(time.Second))
}

func (n *node) restart() {
	n.stop(syscall.SIGTERM)
	n.start()
	n.awaitReady()
}

// upgrade follows "Restart or upgrade" in docs/deployment.md: one node at a time, with all traffic on the
// upgraded nodes from when the first is ready.
func (r *run) upgrade() {
	for _, n := range r.nodes {
		n.stop(syscall.SIGTERM)
		n.outdated.Store(false)
		n.start()
		n.awaitReady()
		r.upgraded.Store(true)
		r.outlast("upgrade", n, r.now())
	}
}

// retire removes a running node through itself, and then adds another.
func (r *run) retire(n *node) {
	since := r.now()
	n.job("nodes/" + n.name + "/remove")
	r.await(n.name+" stops by itself", n.hasExited)
	require.Zero(r.t, n.cmd.ProcessState.ExitCode(), "the exit code of %s", n.name)
	r.outlast("retirement", n, since)
	r.renew(n)
	n.start()
}

func (r *run) removeAndReplace(n *node) {
	r.besides(n).job("nodes/" + r.lose(n) + "/remove")
	r.awaitFlow(r.now())
	n.start()
}

func (r *run) replaceAndRemove(n *node) {
	lost := r.lose(n)
	n.start()
	n.awaitReady()
	n.job("nodes/" + lost + "/remove")
}

// replaceDisk starts a node again under its own name, with nothing in its folder.
func (r *run) replaceDisk(n *node) {
	since := r.now()
	n.stop(syscall.SIGKILL)
	require.NoError(r.t, os.RemoveAll(n.data))
	n.start()
	r.outlast("lost disk", n, since)
}

// lose ends a machine and its disk, and returns the name that it had.
func (r *run) lose(n *node) string {
	name, since := n.name, r.now()
	n.stop(syscall.SIGKILL)
	assert.Less(r.t, r.outlast("loss", n, since), recoveryLimit)
	r.renew(n)
	return name
}

// fillDisk has another program take all of a node's disk. The node must say so while the others
// serve, and must come back by itself once there is room.
func (r *run) fillDisk(restarts bool) {
	n, since := r.small, r.now()
	n.note("fill the disk")
	stopFilling, free := fill(r.t, n.disk)
	r.await("the full "+n.name+" is not ready", func() bool { return n.readiness().Status == http.StatusServiceUnavailable })
	r.await("the doctor names the full disk", func() bool {
		findings := r.besides(n).attempt(patience, get(adminPath+"doctor")).Body
		return gjson.Get(findings, `findings.#(kind=="disk")`).Exists()
	})
	r.outlast("full disk", n, since)
	if restarts {
		stopFilling() // a start has to write, in the room that it takes from the node's reserve
		n.stop(syscall.SIGKILL)
		n.start()
		r.await("the full "+n.name+" has started", func() bool {
			require.False(r.t, n.hasExited(), "%s does not start on a full disk", n.name)
			return n.attempt(attemptTimeout, get(adminPath+"status")).Status == http.StatusOK
		})
		r.awaitFlow(r.now())
	}
	n.note("free the disk")
	free()
}
