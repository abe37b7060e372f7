package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	tendEvery = 250 * time.Millisecond
	// The server's complaints come and go with elections and starts. One that outlasts patience is a fault.
	patience = 15 * time.Second
	// A request waits for at most repairWait for the server to be replaced.
	repairWait = 15 * time.Second
	// A server takes a snapshot of a stream within snapshotWithin of a write.
	snapshotWithin = 190 * time.Second
	// While the servers keep failing with room on the disk, the pause between them doubles.
	firstRepairPause, maxRepairPause = time.Second, 30 * time.Second
)

// The server's health check has no codes, so its complaints are told apart by their words.
var (
	writeError = regexp.MustCompile(`(?:write|apply) error: (.*)`)
	// waitsForOthers matches what the other nodes will mend, and a new server would not.
	waitsForOthers = regexp.MustCompile(`catching up|unhealthy|meta leader|still recovering`)
)

// fault is why the embedded server does not keep its copy of the log.
type fault struct {
	cause string
	// stopped says that only a new server can mend it, and repairing that one is on its way.
	stopped, repairing bool
}

// complaint returns the gravest thing that the server's own health check finds, or nil.
// JetStream never resumes after a failed write: it stops that stream, or turns itself off.
func (e *embedded) complaint() (found *fault, certain bool) {
	s := e.current()
	if !s.Running() || !s.JetStreamEnabled() {
		return &fault{cause: "NATS has turned its storage off, as it does when a write fails", stopped: true}, true
	}
	for _, problem := range s.Healthz(&server.HealthzOptions{Details: true}).Errors {
		if match := writeError.FindStringSubmatch(problem.Error); match != nil {
			return &fault{cause: match[1], stopped: true}, true
		}
		stopped := !waitsForOthers.MatchString(problem.Error)
		ofTheLog := problem.Type == server.HealthzErrorStream && problem.Account == logAccount
		if (ofTheLog || stopped && problem.Type == server.HealthzErrorJetStream) && (found == nil || stopped) {
			found = &fault{cause: problem.Error, stopped: stopped}
		}
	}
	return found, false
}

func (e *embedded) hasStopped() bool {
	f := e.fault.Load()
	return f != nil && f.stopped
}

// awaitRepair returns why the server has stopped writing, once no new one is on its way.
func (e *embedded) awaitRepair() error {
	for start := time.Now(); ; time.Sleep(tendEvery / 10) {
		switch f := e.fault.Load(); {
		case f == nil || !f.stopped:
			return nil
		case !f.repairing || time.Since(start) > repairWait:
			return fmt.Errorf("the data folder %s could not be written: %s", e.data.dir, f.cause)
		}
	}
}

// tendStorage keeps the reserve, and replaces a server that has stopped writing, until ctx ends.
func (n *Node) tendStorage(ctx context.Context) {
	r := repairer{Node: n, well: time.Now(), outgrown: time.Now()}
	for range work.Every(ctx, tendEvery) {
		if n.cfg.Cluster.embedded() {
			n.hearNeighbours()
		}
		if n.nats != nil && n.welcome.Err() == nil { // JetStream turns itself off on a node that is removed
			r.look(ctx)
		}
		if n.gateway.Load() != nil { // a start keeps its loan, however long it takes
			n.folder.reserve.refill(n.logBytes.Load())
		}
	}
}

type repairer struct {
	*Node
	// well is when the server last had no complaint, and replaced when it took the place of another.
	well, replaced time.Time
	pause          time.Duration
	// outgrown is when it had no complaint, or another node's log was as large as this one's.
	outgrown time.Time
	// sidelined is set once the operator has been told that this node waits for room.
	sidelined bool
}

func (r *repairer) look(ctx context.Context) {
	found, certain := r.nats.complaint()
	if found == nil {
		r.well, r.outgrown = time.Now(), time.Now()
		if own, err := r.nats.current().Jsz(nil); err == nil { // an account's use would count every node's copy
			r.logBytes.Store(int64(own.Store))
		}
	}
	if found == nil || !certain && time.Since(r.well) < patience {
		r.nats.fault.Store(nil)
		r.sidelined = false
		return
	}
	switch earlier := r.nats.fault.Load(); {
	case earlier != nil && earlier.stopped:
		found.cause = earlier.cause // it says more than that the storage is off
	case found.stopped:
		r.logger.Error("the embedded NATS has stopped writing, and will be started again once it can", "cause", found.cause)
	}
	found.repairing = found.stopped && r.canRepair()
	r.nats.fault.Store(found)
	sidelined := !found.repairing && r.folder.isFull() && r.isSidelined()
	if sidelined && !r.sidelined {
		r.logger.Warn("the other nodes keep the log until this one's disk has room")
	}
	r.sidelined = sidelined
	if found.repairing && r.nats.hasSettled() {
		r.replace(ctx)
	}
}

func (r *repairer) canRepair() bool {
	if r.cfg.Cluster.embedded() && r.nats.wasRemoved() {
		return false
	}
	if !r.folder.isFull() {
		return time.Since(r.replaced) > r.pause && r.folder.takesWrites()
	}
	if r.isDispensable() {
		if !r.wouldShrink() {
			return false // it would only spend the reserve on catching up
		}
		// The projections have writes waiting, which would take the loan before the server could.
		lent := time.Now()
		for _, sh := range r.shards {
			sh.Views.DeferFlushes(func() bool { return time.Since(lent) < patience && r.folder.isFull() })
		}
	}
	r.folder.reserve.lend(blockBytes)
	return r.folder.takesWrites()
}

// isDispensable reports whether the other nodes could keep the log going without this one's server.
func (n *Node) isDispensable() bool {
	return n.neighbours().writing > clusterReplicas/2 && n.gateway.Load() != nil
}

// isSidelined reports whether they are doing so. The reserve is then kept for this one's return.
func (n *Node) isSidelined() bool { return n.nats != nil && n.nats.hasStopped() && n.isDispensable() }

// wouldShrink reports whether the others have deleted more than they have written, and would hand
// that over as a snapshot. Until they have one, they would send every write again before the deletions.
func (r *repairer) wouldShrink() bool {
	if r.neighbours().largestLog >= r.logBytes.Load() {
		r.outgrown = time.Now()
	}
	return time.Since(r.outgrown) > snapshotWithin && time.Since(r.replaced) > snapshotWithin
}

// hasSettled is false while JetStream is in the middle of turning itself off.
func (e *embedded) hasSettled() bool {
	s := e.current()
	return !s.Running() || s.JetStreamEnabled() || s.JetStreamConfig() == nil
}

// wasRemoved tells the two reasons apart for which JetStream turns itself off: when it is taken out
// of its cluster, it also deletes its record of that.
func (e *embedded) wasRemoved() bool {
	_, err := os.Stat(filepath.Join(e.data.dir, "jetstream", systemAccount, "_js_", "_meta_"))
	return errors.Is(err, os.ErrNotExist)
}

// replace does what a restart of the process would, so the log is recovered in the one way.
func (r *repairer) replace(ctx context.Context) {
	r.pause = min(2*r.pause, maxRepairPause)
	if r.folder.isFull() || time.Since(r.replaced) > 2*maxRepairPause || r.pause == 0 {
		r.pause = firstRepairPause
	}
	_ = r.nats.stop() // it cannot fail
	err := mend(r.cfg, r.logger)
	if err == nil {
		release := diskOf(r.cfg.Data).Hold()
		err = r.nats.start()
		release()
	}
	r.well, r.replaced = time.Now(), time.Now()
	if err != nil && r.cfg.Cluster.embedded() {
		// With no server the node could neither use the others' copies, nor tell them what is wrong.
		err = errors.Join(err, r.nats.startWithoutStorage())
	}
	if err != nil {
		if r.nats.fault.Swap(&fault{cause: err.Error(), stopped: true}).cause != err.Error() {
			r.logger.Error("could not start the embedded NATS again", "error", err)
		}
		_ = work.Sleep(ctx, firstRepairPause) // the loop sees why it ended
		return
	}
	r.nats.awaitClients(ctx)
	r.nats.fault.Store(nil)
	r.logger.Info("started the embedded NATS again")
}

// awaitClients returns once this process's connections have found the new server.
func (e *embedded) awaitClients(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, repairWait)
	defer cancel()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, conn := range e.clients {
		for range work.Every(ctx, tendEvery/10) {
			if !conn.IsReconnecting() {
				break
			}
		}
	}
}

// takesWrites tries one. A server that has stopped writing still serves reads, and a new one
// that cannot write would not.
func (f *folder) takesWrites() bool {
	const pageBytes = 4 << 10
	path := filepath.Join(f.dir, "probe")
	err := os.WriteFile(path, make([]byte, pageBytes), 0o600)
	return errors.Join(err, os.Remove(path)) == nil
}
