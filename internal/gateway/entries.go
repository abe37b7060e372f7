package gateway

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// placedEntry is an entry with its index on its branch.
type placedEntry struct {
	ID       string         `json:"id"`
	Position int            `json:"position"`
	Message  engine.Message `json:"message"`
	Tokens   int            `json:"tokens"`
	Pinned   bool           `json:"pinned,omitempty"`
}

// listEntries lists the entries that lead up to one, on any branch. A summary stands alone.
func (g *Gateway) listEntries(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	query, count := r.URL.Query(), 0
	if query.Has("count") {
		if count, err = strconv.Atoi(query.Get("count")); err != nil || count < 1 {
			return invalid("count", "count must be a whole number from 1 up")
		}
	}
	page := newPage[placedEntry]()
	err = g.Pipeline.View(r.Context(), name, func(state *projections.Session) error {
		last := state.Node(query.Get("last"))
		if last == nil {
			return refuse(http.StatusNotFound, "not_found", "last", "last must be the id of one of the session's entries, not %q", query.Get("last"))
		}
		var run []*projections.Node
		for n := last; n != nil && (count == 0 || len(run) < count); n = n.Parent {
			run = append(run, n)
		}
		slices.Reverse(run)
		some, next, err := pageOf(run, func(n *projections.Node) string { return n.ID }, cursor, limit)
		room := maxPageBytes
		for i, n := range some {
			if room <= 0 {
				next = some[i-1].ID
				break
			}
			page.Data, room = append(page.Data, placedEntry{n.ID, n.Position, n.Message, n.Tokens, n.Pinned}), room-n.Size()
		}
		page.Next = next
		return err
	})
	if err != nil {
		return err
	}
	return sendJSON(w, page)
}
