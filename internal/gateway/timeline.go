package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// timelineBytes of the log make a page. It is small, since frames past the limit are decoded in vain.
const timelineBytes = 1 << 20

// mark is an event without its bulk.
type mark struct {
	event
	Entries *glimpse `json:"entries,omitempty"`
}

// glimpse stands for the entries of an event.
type glimpse struct {
	Count  int    `json:"count"`
	Tokens int    `json:"tokens"`
	Last   string `json:"last"`
	// Rounds is how many of them are of hidden rounds, which leave the turn if their step fails.
	Rounds int `json:"rounds,omitempty"`
	// Asked is the user's first words, and Said the start of the last entry if that is not a user's.
	Asked string `json:"asked,omitempty"`
	Said  string `json:"said,omitempty"`
}

// listTimeline is paged like the events. Frame is the cursor to go on from when there
// is no next page yet, here or in a live tail.
func (g *Gateway) listTimeline(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	page := struct {
		Page[mark]
		Frame uint64 `json:"frame"`
	}{Page: newPage[mark]()}
	if page.Frame, err = strconv.ParseUint(cmp.Or(cursor, "0"), 10, 63); err != nil {
		return badCursor()
	}
	frames, more, err := g.Pipeline.Frames(r.Context(), name, page.Frame, timelineBytes)
	if err != nil {
		return err
	}
	for ; len(frames) > 0 && len(page.Data) < limit; frames = frames[1:] {
		for _, e := range eventsOf(frames[0]) {
			if m, shown := lighten(e); shown {
				page.Data = append(page.Data, m)
			}
		}
		page.Frame = frames[0].Version
	}
	if more || len(frames) > 0 {
		page.Next = strconv.FormatUint(page.Frame, 10)
	}
	return sendJSON(w, page)
}

// lighten changes the event's data, which must be the caller's own.
func lighten(e event) (m mark, shown bool) {
	m.event = e
	switch d := e.Data.(type) {
	case *events.Literal, *events.SetAside, *events.Detached, *events.Claimed, *events.LeaseRenewed, *events.NoticeOwed, *events.NoticeSettled, *events.KeyHeld:
		return m, false
	case *events.Created:
		d.Marks = nil
	case *events.Admitted:
		m.Entries, d.Entries, d.Digest = glimpseOf(d.Entries...), nil, ""
		d.Sent, d.Marks = "", events.Marks{}
	case *events.ViewChanged:
		m.Entries, d.Added, d.Insertions = glimpseOf(d.Added...), nil, nil
		for i := range d.Wordings {
			d.Wordings[i].Edits = nil
		}
	case *events.StepFailed:
		if d.Partial != nil {
			m.Entries, d.Partial = glimpseOf(engine.Entry{Message: *d.Partial}), nil
		}
	case *events.Committed:
		m.Entries, d.Entries, d.Digest = glimpseOf(d.Entries...), nil, ""
	case *events.Replied:
		m.Entries = glimpseOf(d.Entry)
		if d.Hidden {
			m.Entries = glimpseOf(append([]engine.Entry{d.Entry}, d.Results...)...)
		}
		for i, result := range d.Results {
			d.Results[i] = engine.Entry{ID: result.ID, Message: engine.Message{Role: result.Role, ToolName: result.ToolName, IsError: result.IsError}}
		}
		d.Entry, d.ForClient, d.Response = engine.Entry{ID: d.Entry.ID}, nil, ""
		d.Digest, d.Marks = "", events.Marks{}
	case *events.Compacted:
		m.Entries, d.Summary = glimpseOf(d.Summary), engine.Entry{ID: d.Summary.ID}
	case *events.Planned:
		d.Parts, d.Quote, d.Hash, d.Fields, d.System, d.Tools, d.Addition = nil, nil, "", "", "", "", ""
		d.EngineTools = ""
	case *events.Rewritten:
		for id, replacement := range d.Entries {
			d.Entries[id] = engine.Entry{ID: replacement.ID, Tokens: replacement.Tokens}
		}
	}
	return m, true
}

func glimpseOf(entries ...engine.Entry) *glimpse {
	if len(entries) == 0 {
		return nil
	}
	last := entries[len(entries)-1]
	g := &glimpse{Count: len(entries), Tokens: engine.TotalTokens(entries), Last: last.ID, Asked: projections.FirstWords(entries)}
	if i := slices.IndexFunc(entries, func(e engine.Entry) bool { return e.IsHidden() && e.Role == engine.RoleAssistant }); i >= 0 {
		g.Rounds = len(entries) - i
	}
	if last.Role != engine.RoleUser {
		g.Said = projections.Headline(readable(last.Message))
	}
	return g
}

// readable returns a message's text, and its tool calls.
func readable(m engine.Message) string {
	parts := []string{m.Text()}
	for _, call := range m.ToolCalls() {
		parts = append(parts, call.Name+" "+string(call.Arguments))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}
