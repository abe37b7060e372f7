package gateway

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/members"
)

const removeNodeRoute = "/api/v1/admin/nodes/{name}/remove"

// nodes describes an embedded cluster's members, and in any other deployment the gateways.
func (g *Gateway) nodes(ctx context.Context) (members.View, error) {
	if g.Members != nil {
		return g.Members.View(ctx)
	}
	view := members.View{Deployment: members.External}
	if g.Peers.Alone() {
		view.Deployment = members.Single
	}
	for _, peer := range append(g.Peers.Others(), g.Peers.Self()) {
		view.Nodes = append(view.Nodes, members.Node{Name: peer.Name, Up: true})
	}
	slices.SortFunc(view.Nodes, func(a, b members.Node) int { return strings.Compare(a.Name, b.Name) })
	return view, nil
}

func (g *Gateway) listNodes(w http.ResponseWriter, r *http.Request) error {
	view, err := g.nodes(r.Context())
	if err != nil {
		return adminError(err)
	}
	return sendJSON(w, view)
}

func (g *Gateway) removeNode(_ http.ResponseWriter, r *http.Request, progress archive.Progress) (any, error) {
	switch {
	case g.Peers.Alone():
		return nil, &members.RefusalError{Reason: "this is a single node, and no cluster that one could be removed from"}
	case g.Members == nil:
		return nil, &members.RefusalError{Reason: "the log is in an external NATS, whose servers are removed with its own tools. A gateway keeps no copy: to retire one, stop it"}
	}
	removal := members.Removal{Name: r.PathValue("name"), AcceptLoss: r.URL.Query().Get("acceptLoss") == "true"}
	return g.Members.Remove(r.Context(), removal, progress)
}
