package node

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/gateway"
	"github.com/turnpipe/turnpipe/internal/members"
)

// joinMembers makes the node a member, if it is one of an embedded cluster.
func (n *Node) joinMembers() error {
	if !n.cfg.Cluster.embedded() {
		return nil
	}
	conn, err := n.connect(systemAccount)
	if err != nil {
		return err
	}
	busConn, err := n.connect(busAccount)
	if err != nil {
		return err
	}
	bus, err := jetstream.New(busConn)
	if err != nil {
		return err
	}
	n.members, err = members.Join(members.Config{
		Name: n.cfg.Cluster.Name, Server: n.nats.current, System: conn, Folder: n.cfg.Data, Peers: strings.Join(n.cfg.Cluster.peers(), ","),
		LogAccount: logAccount, Bus: bus, Expel: n.expel, Logger: n.logger,
	})
	if err == nil {
		n.onStop(infallibly(n.members.Close))
	}
	return err
}

// quorum is a majority of the members. It is 0 where the node is not one of an embedded cluster.
func (n *Node) quorum() int {
	if n.members == nil {
		return 0
	}
	return n.members.Quorum()
}

func (n *Node) checkMembers(ctx context.Context, status gateway.Status) []archive.Finding {
	if n.members == nil {
		return missingCopies(status)
	}
	view, err := n.members.View(ctx)
	if err != nil {
		return []archive.Finding{{Kind: "member", Problem: err.Error(), Remedy: "Read this node's log."}}
	}
	return view.Findings
}

// missingCopies is for an external NATS, of whose servers only the streams tell.
func missingCopies(status gateway.Status) (findings []archive.Finding) {
	for _, s := range status.Streams {
		if s.Missing > 0 {
			findings = append(findings, archive.Finding{
				Kind: "copies", Problem: fmt.Sprintf("the stream %s has a server for only %d of its %d copies", s.Name, s.Replicas-s.Missing, s.Replicas),
				Remedy: "Add a server to the NATS cluster.",
			})
		}
	}
	return findings
}

// Welcome ends when the node must be stopped because its cluster no longer takes it. Its
// cause says why, and matches [members.ErrRemoved] after a removal.
func (n *Node) Welcome() context.Context { return n.welcome }
