package gateway

import (
	"fmt"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

const maxEntryIDBytes = 128

// mirror takes entries of a host that keeps its own transcript.
func (g *Gateway) mirror(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		Entries []struct {
			ID       string      `json:"id"`
			ParentID string      `json:"parentId"`
			Message  engine.JSON `json:"message"`
		} `json:"entries"`
		LeafID *string `json:"leafId"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	if limit := g.limits.Load().Messages; len(params.Entries) > limit {
		return invalid("entries", "entries holds more than the limit of %d messages (max-messages)", limit)
	}
	m := turn.Mirror{Name: name, Leaf: params.LeafID}
	for i, e := range params.Entries {
		if e.ID == "" || len(e.ID) > maxEntryIDBytes {
			return invalid(fmt.Sprintf("entries[%d].id", i), "entries[%d].id must have 1 to %d bytes", i, maxEntryIDBytes)
		}
		message, err := chat.ParseEitherMessage(e.Message)
		if err != nil {
			return err.Under(fmt.Sprintf("entries[%d].message", i))
		}
		m.Entries = append(m.Entries, turn.MirroredEntry{ID: e.ID, Parent: e.ParentID, Message: message})
	}
	added, err := g.Pipeline.Mirror(r.Context(), m)
	if err != nil {
		return err
	}
	return sendJSON(w, map[string]int{"added": added})
}
