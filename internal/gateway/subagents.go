package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/projections"
)

const maxTTL = 366 * 24 * time.Hour

// Subagent describes a child session.
type Subagent struct {
	// ID is the child's session id.
	ID string `json:"id"`
	// ChildSessionKey is empty once the child has been deleted, or rolled back.
	ChildSessionKey string             `json:"childSessionKey"`
	ContextMode     engine.ContextMode `json:"contextMode"`
	// State is prepared, running, ended or rolledBack.
	State     string           `json:"state"`
	Reason    engine.EndReason `json:"reason,omitempty"`
	ExpiresAt time.Time        `json:"expiresAt,omitzero"`
}

func describeChildren(children ...projections.Child) []Subagent {
	described := make([]Subagent, len(children))
	for i, c := range children {
		state := "prepared"
		switch {
		case c.Ended && c.Started:
			state = "ended"
		case c.Ended:
			state = "rolledBack"
		case c.Started:
			state = "running"
		}
		described[i] = Subagent{ID: c.ChildID, ChildSessionKey: c.ChildKey, ContextMode: c.Mode, State: state, Reason: c.Reason, ExpiresAt: c.Expires}
	}
	return described
}

func sendChild(w http.ResponseWriter, child projections.Child, err error) error {
	if err != nil {
		return err
	}
	return sendJSON(w, describeChildren(child)[0])
}

func (g *Gateway) listSubagents(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	var children []projections.Child
	var next string
	err = g.Pipeline.View(r.Context(), name, func(state *projections.Session) (err error) {
		children, next, err = pageOf(state.Subagents, func(c projections.Child) string { return c.ChildID }, cursor, limit)
		children = slices.Clone(children)
		return err
	})
	if err == nil {
		children, err = g.Pipeline.WithKeys(r.Context(), name.Tenant, children)
	}
	if err != nil {
		return err
	}
	return sendJSON(w, Page[Subagent]{describeChildren(children...), next})
}

func (g *Gateway) prepareSubagent(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		ChildSessionKey string             `json:"childSessionKey"`
		ContextMode     engine.ContextMode `json:"contextMode"`
		TTLMillis       int                `json:"ttlMs"`
		LightContext    bool               `json:"lightContext"`
		Start           bool               `json:"start"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	mode := cmp.Or(params.ContextMode, engine.Isolated)
	switch err := g.checkKey("child's session key", "childSessionKey", params.ChildSessionKey); {
	case err != nil:
		return err
	case mode != engine.Isolated && mode != engine.Fork:
		return invalid("contextMode", "contextMode must be isolated or fork, not %q", mode)
	case params.TTLMillis < 0 || int64(params.TTLMillis) > maxTTL.Milliseconds():
		return invalid("ttlMs", "ttlMs must be from 0, for no limit, to a year")
	}
	child, err := g.Pipeline.PrepareSubagent(r.Context(), name, handlers.Spawn{
		ChildKey: params.ChildSessionKey, Mode: mode, TTL: time.Duration(params.TTLMillis) * time.Millisecond, Light: params.LightContext,
	})
	if err == nil && params.Start {
		child, err = g.Pipeline.StartSubagent(r.Context(), name, child.ChildID)
	}
	return sendChild(w, child, err)
}

func (g *Gateway) startSubagent(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	child, err := g.Pipeline.StartSubagent(r.Context(), name, r.PathValue("id"))
	return sendChild(w, child, err)
}

func (g *Gateway) rollBackSubagent(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	child, err := g.Pipeline.EndSubagent(r.Context(), name, r.PathValue("id"), "")
	return sendChild(w, child, err)
}

func (g *Gateway) endSubagent(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		Reason engine.EndReason `json:"reason"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	reason := cmp.Or(params.Reason, engine.EndCompleted)
	if !slices.Contains([]engine.EndReason{engine.EndCompleted, engine.EndReleased}, reason) {
		return invalid("reason", "reason must be completed or released, not %q", reason)
	}
	child, err := g.Pipeline.EndSubagent(r.Context(), name, r.PathValue("id"), reason)
	return sendChild(w, child, err)
}
