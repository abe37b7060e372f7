package node

import (
	"context"
	"fmt"

	"github.com/turnpipe/turnpipe/internal/archive"
)

// A disk is nearly full with less than a tenth of it spare, or lowBytes if that is less.
const lowShare, lowBytes = 10, 1 << 30

const diskRemedy = "Delete sessions or other files, or enlarge the disk."

// checkStorage examines wherever this node's writes go.
func (n *Node) checkStorage(context.Context) (findings []archive.Finding) {
	unready := func(kind string, err error, remedy string) {
		if err != nil {
			findings = append(findings, archive.Finding{Kind: kind, Problem: err.Error(), Remedy: remedy, Unready: true})
		}
	}
	switch spare, size := n.folder.reserve.spare(); {
	case spare < marginBytes:
		unready("disk", n.folder.full(), diskRemedy+" The gateway then serves again by itself.")
	case spare < min(size/lowShare, lowBytes) || n.folder.writes.wouldRefuseAgain(spare):
		findings = append(findings, archive.Finding{
			Kind: "disk_low", Remedy: diskRemedy,
			Problem: fmt.Sprintf("the data folder %s is nearly full: %s are left for turns", n.folder.dir, mebibytes(spare-marginBytes)),
		})
	}
	unready("disk", n.roomElsewhere(), "Make room there, or delete sessions.")
	unready("account", n.account.check(), "Delete sessions, or raise that limit. The gateway then serves again by itself.")
	if n.nats == nil {
		return findings
	}
	if f := n.nats.fault.Load(); f != nil {
		unready("storage", fmt.Errorf("this node's copy of the log is not being written: %s", f.cause), n.remedyFor(f))
	}
	return findings
}

func (n *Node) remedyFor(f *fault) string {
	switch {
	case !f.stopped:
		return "Let it catch up, and stop no other node meanwhile. If this lasts, check its disk and its network."
	case n.cfg.Cluster.embedded() && n.nats.wasRemoved():
		return "It has been removed from its cluster: stop it."
	}
	return "Give the disk room, or mend it. The gateway then starts its storage again by itself."
}
