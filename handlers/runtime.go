package handlers

import (
	"context"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// A page of the transcript ends at either bound.
	maxPageEntries = 1000
	maxPageBytes   = 256 << 10
	// A cursor is this prefix and the id of the last entry read.
	cursorPrefix = "1."
)

// runtime is what an engine is lent for the calls of one operation.
type runtime struct {
	*session
	engine    serving
	sessionID string
	hold      hold
	// model is the model that the session is talking to, if that is known.
	model string
	// fence, unless negative, is how many of the transcript's entries can be read.
	fence int
}

var _ engine.Runtime = (*runtime)(nil)

// lend returns a runtime for the session as it is. The caller does not hold mu.
func (s *session) lend(e serving, h hold) *runtime {
	rt := &runtime{session: s, engine: e, hold: h, fence: -1}
	s.read(func(state *projections.Session) {
		rt.sessionID = state.ID
		if prompt := state.TurnPrompt(state.Version); prompt != nil {
			rt.model = prompt.Plan.Model
		}
	})
	return rt
}

func (rt *runtime) about() engine.Call {
	return engine.Call{SessionID: rt.sessionID, SessionKey: rt.name.Key}
}

// context returns what engines assemble from. A worker that served the turn
// before has all of it but the latest commit.
func (rt *runtime) context() (c *enginebus.Context) {
	rt.read(func(state *projections.Session) {
		c = &enginebus.Context{ID: state.ContextID, Entries: state.Context}
		if n := len(state.Commits); n > 0 {
			c.Fresh = len(state.Commits[n-1].Nodes)
		}
	})
	return c
}

// ReadTranscript implements [engine.Runtime].
func (rt *runtime) ReadTranscript(_ context.Context, req engine.ReadRequest) (page engine.Page, err error) {
	rt.read(func(state *projections.Session) {
		// The first assemble of a session comes before the write that creates it.
		if state.Exists() && state.ID != rt.sessionID || rt.hold != (hold{}) && !rt.hold.validIn(state) {
			err = engine.ErrLeaseEnded
			return
		}
		page = readPage(state, rt.fence, req)
	})
	return page, err
}

func readPage(state *projections.Session, fence int, req engine.ReadRequest) engine.Page {
	page, path := engine.Page{Entries: []engine.Entry{}, Cursor: cursorPrefix}, state.Path
	if fence >= 0 {
		path = path[:min(fence, len(path))]
	}
	if id := strings.TrimPrefix(req.Cursor, cursorPrefix); id != "" {
		last := state.Node(id)
		if page.Reset = !state.OnPath(last); !page.Reset {
			page.Cursor, path = req.Cursor, path[min(last.Position+1, len(path)):]
		}
	}
	limit := lowest(maxPageEntries, max(0, req.Limit))
	for room := maxPageBytes; len(path) > 0 && len(page.Entries) < limit && room > 0; path = path[1:] {
		page.Entries, page.Cursor = append(page.Entries, path[0].Entry), cursorPrefix+path[0].ID
		room -= path[0].Size()
	}
	page.More = len(path) > 0
	return page
}
