package gateway

import (
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/projections"
)

func (g *Gateway) listMessages(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	asOpenAI, err := wantsOpenAI(r)
	if err != nil {
		return err
	}
	page := newPage[engine.Entry]()
	err = g.Pipeline.View(r.Context(), name, func(state *projections.Session) error {
		path := state.Path
		switch last := state.Node(cursor); {
		case cursor == "":
		case last == nil:
			return badCursor()
		case !state.OnPath(last):
			return refuse(http.StatusConflict, "cursor_stale", "cursor", "the session has left the cursor's branch: list it again from the start")
		default:
			path = path[last.Position+1:]
		}
		for room := maxPageBytes; len(path) > 0 && len(page.Data) < limit && room > 0; path = path[1:] {
			page.Data, room = append(page.Data, path[0].Entry), room-path[0].Size()
		}
		if len(path) > 0 {
			page.Next = path[0].Parent.ID
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !asOpenAI {
		return sendJSON(w, page)
	}
	formatted := Page[engine.JSON]{Data: []engine.JSON{}, Next: page.Next}
	for _, e := range page.Data {
		if message := chat.FormatMessage(e.Message); message != "" {
			formatted.Data = append(formatted.Data, message)
		}
	}
	return sendJSON(w, formatted)
}
