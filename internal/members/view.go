package members

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/archive"
)

// The kinds of deployment.
const (
	Embedded = "cluster"
	Single   = "single"
	External = "external"
)

// View is a deployment's nodes, and which of them keep what.
type View struct {
	Deployment string   `json:"deployment"`
	Nodes      []Node   `json:"nodes"`
	Streams    []Stream `json:"streams,omitempty"`
	// Removed has the names that cannot be used again.
	Removed []string `json:"removed,omitempty"`
	// Findings says what the cluster lacks.
	Findings []archive.Finding `json:"findings,omitempty"`
}

// Node is a member of a cluster, or else a gateway.
type Node struct {
	Name string `json:"name"`
	Up   bool   `json:"up"`
	// Leader is set for the one that places the copies.
	Leader bool `json:"leader,omitempty"`
}

// Stream says where a stream's copies are. A node has a current one only if it also has
// all the stream's replicated consumers.
type Stream struct {
	Name    string   `json:"name"`
	Current []string `json:"current"`
	// Behind names the nodes that should have a copy, and are down or catching up.
	Behind []string `json:"behind,omitempty"`
}

// View describes the cluster. It needs no quorum.
func (c *Cluster) View(ctx context.Context) (View, error) {
	s, err := c.survey(ctx)
	if err != nil {
		return View{}, err
	}
	return c.view(s), nil
}

func (c *Cluster) view(s *survey) View {
	v := View{Deployment: Embedded, Removed: s.names(s.roster.Removed)}
	for _, id := range s.members {
		v.Nodes = append(v.Nodes, Node{Name: s.roster.nameOf(id), Up: s.isUp(id), Leader: id == s.leader})
	}
	for _, stream := range s.groups {
		if stream.consumer != "" {
			continue
		}
		current := s.up(stream.current())
		for _, g := range s.groups {
			if g.stream == stream.stream && g.account == stream.account && (g.hasLeader() || len(g.voters()) < leastQuorum) {
				has := g.current()
				current = slices.DeleteFunc(current, func(id string) bool { return !slices.Contains(has, id) })
			}
		}
		behind := slices.DeleteFunc(stream.assigned(), func(id string) bool { return slices.Contains(current, id) })
		v.Streams = append(v.Streams, Stream{stream.stream, s.names(current), s.names(behind)})
	}
	v.Findings = c.findings(s, v.Streams)
	return v
}

func (c *Cluster) findings(s *survey, streams []Stream) (found []archive.Finding) {
	down := s.names(s.down())
	for _, name := range down {
		if slices.Contains(s.stopped, peerID(name)) {
			found = append(found, archive.Finding{Kind: "member", Problem: fmt.Sprintf("the node %s keeps no copy, since its storage is off", name), Remedy: "Check its disk, and read its log."})
			continue
		}
		remedy := fmt.Sprintf("Start it. If it is lost for good, run `pipeline nodes remove %s`.", name)
		if len(s.up(s.members)) <= len(s.members)/2 {
			remedy = "Start it: no node can be removed without a majority. If a majority is lost for good, restore a backup into a new cluster."
		}
		found = append(found, archive.Finding{Kind: "member", Problem: fmt.Sprintf("the node %s is down", name), Remedy: remedy})
	}
	if len(s.members) < Copies {
		return append(found, archive.Finding{
			Kind:    "copies",
			Problem: fmt.Sprintf("the cluster has %d nodes, so it keeps %[1]d copies of %d, and stops if either goes down", len(s.members), Copies),
			Remedy: fmt.Sprintf("Add a node, with an empty data folder and the others' settings: `pipeline serve --name NEW --cluster-listen HOST:PORT --peers %s,HOST:PORT`.",
				c.cfg.Peers),
		})
	}
	var short []string
	for _, stream := range streams {
		if len(stream.Current) < Copies && len(down) == 0 {
			short = append(short, stream.Name)
		}
	}
	if len(short) > 0 {
		found = append(found, archive.Finding{
			Kind:    "copies",
			Problem: fmt.Sprintf("there are fewer than %d current copies of %s", Copies, strings.Join(short, ", ")),
			Remedy:  "They are being made: follow that with `pipeline nodes list`, and stop no node meanwhile.",
		})
	}
	return found
}
