package gateway

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

// Session describes a session.
type Session struct {
	Key       string    `json:"key"`
	SessionID string    `json:"sessionId"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
	// Title, Client, ActiveAt and SideCalls are as in [projections.Listing].
	Title     string    `json:"title,omitempty"`
	Client    string    `json:"client,omitempty"`
	ActiveAt  time.Time `json:"activeAt"`
	SideCalls int       `json:"sideCalls"`
	// State is idle, running, waiting (for tool results), damaged or needsUpgrade.
	State       string              `json:"state"`
	Damage      string              `json:"damage,omitempty"`
	Messages    int                 `json:"messages"`
	Turns       int                 `json:"turns"`
	Compactions int                 `json:"compactions"`
	Billed      events.Usage        `json:"billedTokens"`
	OpenTurnID  string              `json:"openTurnId,omitempty"`
	Leases      []projections.Lease `json:"leases"`
	// Frames is the number of the log's last frame, and so a cursor for the events after now.
	Frames uint64 `json:"frames"`
	// Subagents holds the children that have not ended.
	Subagents []Subagent `json:"subagents"`
	ParentKey string     `json:"parentKey,omitempty"`
	// Engine is the one selected for the session. OwnEngine is false if that is the slot's.
	Engine    string `json:"engine"`
	OwnEngine bool   `json:"ownEngine"`
	// Context and Usage are left out of lists, which do not load transcripts.
	Context *Context      `json:"context,omitempty"`
	Usage   *SessionUsage `json:"usage,omitempty"`
}

// Context describes what the next turn will be assembled from.
type Context struct {
	Messages int `json:"messages"`
	Tokens   int `json:"tokens"`
	// LastPromptTokens is the size of the latest prompt, as the model reported
	// it, or else as the host counted it.
	LastPromptTokens int `json:"lastPromptTokens"`
	// Summary stands for the transcript's first Summarised messages.
	Summary    string   `json:"summary,omitempty"`
	Summarised int      `json:"summarised"`
	Pinned     []string `json:"pinned"`
}

func (g *Gateway) describeSession(h *projections.Head) Session {
	s := Session{
		Key: h.Key, SessionID: h.ID, CreatedAt: h.Created, UpdatedAt: h.Updated, State: "idle", Damage: h.Damage,
		Title: h.Listing.Title(), Client: h.Listing.Client, ActiveAt: h.Listing.Active, SideCalls: h.Listing.SideCalls,
		Messages: h.Length, Turns: h.Turns - h.Listing.Mistaken, Compactions: h.Compactions, Billed: h.Billed, Frames: h.Version,
		OpenTurnID: h.Turn.ID, Leases: append([]projections.Lease{}, h.Leases...),
	}
	s.Engine, s.OwnEngine = g.Engines.EngineOf(h.Engine)
	switch {
	case h.TooNew:
		s.State = "needsUpgrade"
	case h.Damage != "":
		s.State = "damaged"
	case h.Step.ID != "":
		s.State = "running"
	case h.Turn.ID != "":
		s.State = "waiting"
	}
	return s
}

// addFamily looks up the keys that are in other sessions' logs.
func (g *Gateway) addFamily(ctx context.Context, s *Session, h *projections.Head) error {
	children, err := g.Pipeline.WithKeys(ctx, h.Tenant, h.Children)
	if err != nil {
		return err
	}
	s.Subagents = describeChildren(children...)
	s.ParentKey, err = g.Pipeline.ParentKey(ctx, h)
	return err
}

func describeContext(state *projections.Session) *Context {
	c := &Context{Messages: len(state.Context), Tokens: engine.TotalTokens(state.Context), Pinned: []string{}}
	if summary, covers := state.Summary(); summary != nil {
		c.Summary, c.Summarised = summary.Summary, covers
	}
	for _, n := range state.Path {
		if n.Pinned {
			c.Pinned = append(c.Pinned, n.ID)
		}
	}
	if last := state.TurnPrompt(state.Version); last != nil {
		if c.LastPromptTokens = last.Usage.Input; c.LastPromptTokens == 0 {
			c.LastPromptTokens = last.Plan.Tokens.Total()
		}
	}
	return c
}

func (g *Gateway) listSessions(w http.ResponseWriter, r *http.Request) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	if _, err := ulid.ParseStrict(cursor); cursor != "" && err != nil {
		return badCursor()
	}
	heads, err := g.Pipeline.Sessions(r.Context(), callerOf(r).tenant, cursor, limit+1)
	if err != nil {
		return err
	}
	page := newPage[Session]()
	if len(heads) > limit {
		heads, page.Next = heads[:limit], heads[limit-1].ID
	}
	for i := range heads {
		s := g.describeSession(&heads[i])
		if err := g.addFamily(r.Context(), &s, &heads[i]); err != nil {
			return err
		}
		page.Data = append(page.Data, s)
	}
	return sendJSON(w, page)
}

func (g *Gateway) showSession(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var s Session
	var head projections.Head
	err := g.Pipeline.View(r.Context(), name, func(state *projections.Session) error {
		s, head = g.describeSession(&state.Head), state.Head
		s.Context, s.Usage = describeContext(state), describeUsage(state, g.Usage.Prices())
		return nil
	})
	if err == nil {
		err = g.addFamily(r.Context(), &s, &head)
	}
	if err != nil {
		return err
	}
	return sendJSON(w, s)
}

func (g *Gateway) deleteSession(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	if err := g.Pipeline.Delete(r.Context(), name); err != nil {
		return err
	}
	return sendJSON(w, map[string]any{"key": name.Key, "deleted": true})
}

func (g *Gateway) reset(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	if err := g.Pipeline.Reset(r.Context(), name); err != nil {
		return err
	}
	return g.showSession(w, r, name)
}

// chooseEngine gives a session its own engine, or on DELETE the slot's.
func (g *Gateway) chooseEngine(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var own events.OwnEngine
	if r.Method == http.MethodPut {
		id, err := g.readID(w, r)
		if err == nil {
			own, err = g.Engines.Grant(r.Context(), id)
		}
		if err != nil {
			return err
		}
	}
	if err := g.Pipeline.ChooseEngine(r.Context(), name, own); err != nil {
		return err
	}
	return g.showSession(w, r, name)
}

func (g *Gateway) uncompact(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	if err := g.Pipeline.UndoCompaction(r.Context(), name); err != nil {
		return err
	}
	return g.showSession(w, r, name)
}

func (g *Gateway) fork(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		At         string `json:"at"`
		SessionKey string `json:"sessionKey"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	key := cmp.Or(params.SessionKey, "fork-"+ulid.Make().String())
	if err := g.checkKey("session key", "sessionKey", key); err != nil {
		return err
	}
	if err := g.Pipeline.Fork(r.Context(), name, params.At, key); err != nil {
		return err
	}
	return g.showSession(w, r, turn.Name{Tenant: name.Tenant, Key: key})
}

func (g *Gateway) pin(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	id, pinned := r.PathValue("id"), r.Method == http.MethodPut
	if err := g.Pipeline.Pin(r.Context(), name, id, pinned); err != nil {
		return err
	}
	return sendJSON(w, map[string]any{"id": id, "pinned": pinned})
}
