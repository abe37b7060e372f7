package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/internal/sessions/peers"
)

const (
	// Turns are refused once less than marginBytes are spare. A write takes its own size copiesOnDisk
	// times over: in the log, in the projections, and in the pages that those replace.
	marginBytes  = 4 << 20
	copiesOnDisk = 3
	// A write may take up to settleTime to reach all of those.
	settleTime = 500 * time.Millisecond
	// A write waits for at most maxSettleWait for earlier ones to show what they leave.
	maxSettleWait = 10 * time.Second

	// To remove a record, JetStream may copy the rest of its block, which has up to blockBytes.
	blockBytes = 8 << 20
	// smallWriteBytes covers a tombstone, and its pages in the projections.
	smallWriteBytes = 128 << 10

	// askLend asks a node to lend from its reserve, for a write that it will get a copy of.
	askLend     = "lend"
	lendTimeout = time.Second
)

// needed is what must be spare for a write of that cost. An ordinary one may use half the margin,
// so that it is refused exactly when the node is not ready.
func needed(cost, margin int64) int64 { return margin + max(0, cost-margin/2) }

// writes remembers what has lately been admitted to the disk, and refused.
type writes struct {
	mu sync.Mutex
	// unsettled is the cost of what was admitted in the settleTime from since, and in the one before.
	unsettled [2]int64
	since     time.Time
	// refusedNeed is what the latest write to be refused would have needed.
	refusedNeed int64
	refused     time.Time
}

// admit is false while writes that the disk may not show yet could leave too little for this one.
func (w *writes) admit(cost, spare int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch age := time.Since(w.since); {
	case age > 2*settleTime:
		w.unsettled, w.since = [2]int64{}, time.Now()
	case age > settleTime:
		w.unsettled, w.since = [2]int64{0, w.unsettled[0]}, time.Now()
	}
	if w.unsettled[0]+w.unsettled[1]+cost > spare-marginBytes/2 {
		return false
	}
	w.unsettled[0] += cost
	return true
}

func (w *writes) noteRefusal(need int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refusedNeed, w.refused = need, time.Now()
}

// wouldRefuseAgain reports whether a write of the last minute would still not fit.
func (w *writes) wouldRefuseAgain(spare int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return spare < w.refusedNeed && time.Since(w.refused) < time.Minute
}

func (f *folder) isFull() bool {
	spare, _ := f.reserve.spare()
	return spare < marginBytes
}

// room admits a write to the disk. Near the end of it, that slows writes to the pace at which they show.
func (f *folder) room(bytes int) error {
	cost := copiesOnDisk * int64(bytes)
	for start := time.Now(); ; time.Sleep(settleTime / 10) {
		switch spare, _ := f.reserve.spare(); {
		case spare < marginBytes:
			return f.full()
		case spare < needed(cost, marginBytes) || time.Since(start) > maxSettleWait:
			f.writes.noteRefusal(needed(cost, marginBytes))
			return fmt.Errorf("the data folder %s is nearly full: its disk has no room for a write of %s", f.dir, mebibytes(int64(bytes)))
		case f.writes.admit(cost, spare):
			return nil
		}
	}
}

// roomToShrink admits a copy of that many bytes which will take the place of a larger file.
// So it may use the margin, and a loan.
func (f *folder) roomToShrink(bytes int64) bool {
	cost := bytes + bytes/4 + smallWriteBytes
	return f.reserve.canLend(cost) && f.reserve.lend(cost) >= cost
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// room is the log's [store.Config.Room].
func (n *Node) room(bytes int) error {
	if err := cmp.Or(n.folder.room(bytes), n.roomElsewhere()); err != nil {
		return err
	}
	if n.nats == nil {
		return n.account.room(bytes)
	}
	return n.nats.awaitRepair()
}

// roomToFree is the log's [store.Config.RoomToFree].
func (n *Node) roomToFree(bytes int) error {
	cost := copiesOnDisk * int64(bytes)
	if len(n.neighbours().full) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), lendTimeout)
		defer cancel()
		n.peers.Tell(ctx, askLend, cost)
	}
	// A small write is tried whatever is free, since it may fit into a page that the file has already.
	if free := n.lend(cost); cost > max(free, smallWriteBytes) {
		return fmt.Errorf("%w, and the session's forks need their own copy of %s: delete them first", n.folder.full(), mebibytes(int64(bytes)))
	}
	if n.cfg.Cluster.alone() {
		return n.nats.awaitRepair()
	}
	return nil // the other replicas can take it
}

// lend makes room for a deletion's writes, which cost that much, and for what JetStream does about them.
func (n *Node) lend(cost int64) (free int64) {
	if n.isSidelined() {
		return cost // they will not come to this disk
	}
	return n.folder.reserve.lend(cost + smallWriteBytes + min(n.logBytes.Load(), blockBytes))
}

func (n *Node) answerLoans() {
	peers.Handle(n.peers, askLend, func(cost int64) (int64, error) { return n.lend(cost), nil })
}

// neighbours is what the other nodes of an embedded cluster say of their storage.
type neighbours struct {
	// full names those whose disks are.
	full []string
	// Of those whose servers have not stopped, writing counts the ones with a copy of the log, and
	// roomy the ones that are not full.
	writing, roomy int
	// largestLog is the size of the largest log that one of those keeps.
	largestLog int64
}

// storageStatus is what a node says of its storage in each heartbeat.
type storageStatus struct {
	Full     bool  `json:"full,omitempty"`
	Stopped  bool  `json:"stopped,omitempty"`
	LogBytes int64 `json:"logBytes,omitempty"`
}

func (n *Node) describeStorage() storageStatus {
	return storageStatus{Full: n.folder.isFull(), Stopped: n.nats != nil && n.nats.hasStopped(), LogBytes: n.logBytes.Load()}
}

func (n *Node) neighbours() neighbours {
	latest, _ := n.heard.Load().(neighbours)
	return latest
}

func (n *Node) hearNeighbours() {
	var heard neighbours
	// A node that has just restarted is still heard under its earlier holder, which comes first.
	latest := map[string]peers.Peer{}
	for _, peer := range n.peers.Others() {
		latest[peer.Name] = peer
	}
	delete(latest, n.cfg.Cluster.Name)
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		peer := latest[name]
		var status storageStatus
		_ = json.Unmarshal([]byte(peer.Status.Get("storage")), &status) // one that is starting has none
		if status.Full {
			heard.full = append(heard.full, peer.Name)
		}
		if status.Stopped {
			continue
		}
		if status.LogBytes > 0 {
			heard.writing++
		}
		if !status.Full {
			heard.roomy++
		}
		heard.largestLog = max(heard.largestLog, status.LogBytes)
	}
	n.heard.Store(heard)
}

// roomElsewhere refuses turns that only a full node could make a majority for. They would use up its
// margin and stop its replica, and then nothing could be deleted.
func (n *Node) roomElsewhere() error {
	const majority = clusterReplicas/2 + 1
	if others := n.neighbours(); len(others.full) >= majority || len(others.full) > 0 && others.roomy+1 < majority {
		return fmt.Errorf("too few nodes have room for a copy: the disk is full on %s", strings.Join(others.full, ", "))
	}
	return nil
}
