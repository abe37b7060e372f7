package gateway

import (
	"net/http"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/plugins/recall"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	defaultMatches = 10
	// maxSearches bounds those that run at once, since each indexes its session.
	maxSearches = 4
)

// Match is an entry that a search has found.
type Match struct {
	ID        string      `json:"id"`
	Position  int         `json:"position"`
	Role      engine.Role `json:"role"`
	Name      string      `json:"name,omitempty"`
	Timestamp int64       `json:"timestamp,omitempty"`
	Score     float64     `json:"score"`
	// Text is its passage that matches best.
	Text string `json:"text"`
}

func (g *Gateway) search(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	query := r.URL.Query().Get("q")
	_, limit, err := readPaging(r)
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(query) == "":
		return invalid("q", "q must hold the words to look for")
	case r.URL.Query().Get("limit") == "":
		limit = defaultMatches
	}
	leave, err := g.searches.Enter(r.Context(), name.Tenant, 1)
	if err != nil {
		return err
	}
	defer leave()
	var entries []engine.Entry
	err = g.Pipeline.View(r.Context(), name, func(state *projections.Session) error {
		entries = projections.Entries(state.Path)
		return nil
	})
	if err != nil {
		return err
	}
	all, err := recall.Find(r.Context(), entries, query, limit)
	if err != nil {
		return err
	}
	page := newPage[Match]()
	for _, found := range all {
		e := &entries[found.Position]
		page.Data = append(page.Data, Match{e.ID, found.Position, e.Role, e.Name, e.Timestamp, found.Score, found.Text})
	}
	return sendJSON(w, page)
}
