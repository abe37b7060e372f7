package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay/explain"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/usage"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/projections"
)

// Prompt describes one model call.
type Prompt struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	TurnID string    `json:"turnId,omitempty"`
	// Turn is that turn's number, from 1.
	Turn int `json:"turn,omitempty"`
	// Purpose is turn, side, summary, engine or host.
	Purpose string `json:"purpose"`
	Engine  string `json:"engine"`
	Model   string `json:"model"`
	// API is the client's, unless that is OpenAI's chat. NotCarried names what its backend has no place for.
	API        string            `json:"api,omitempty"`
	NotCarried []string          `json:"notCarried,omitempty"`
	Degraded   string            `json:"degraded,omitempty"`
	Projection engine.Projection `json:"contextProjection,omitzero"`
	// Thread is set if the backend was asked to keep the prompt. The counts cover all of it.
	Thread *events.Thread `json:"thread,omitempty"`
	// View says how the client's history differed from that of its request before.
	View projections.ViewChange `json:"view,omitzero"`
	// Status is replied, failed, or unanswered while it runs and if it was cancelled. A host's prompt is given.
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	// RequestID is the provider's name for the call.
	RequestID string `json:"requestId,omitempty"`
	// Truncated says that the server seems to have read only part of the prompt.
	Truncated bool `json:"truncated,omitempty"`

	Prefix *explain.Prefix `json:"prefix,omitempty"`
	// ClientTokens is as in [projections.Prompt]. Cost is by today's prices.
	ClientTokens *int     `json:"clientTokens,omitempty"`
	Cost         *float64 `json:"cost,omitempty"`

	EstimatedTokens int              `json:"estimatedTokens"`
	Tokens          events.Breakdown `json:"tokens"`
	TokenBudget     int              `json:"tokenBudget,omitempty"`
	Usage           events.Usage     `json:"usage,omitzero"`
	Repaired        int              `json:"repaired,omitempty"`
	Trimmed         int              `json:"trimmed,omitempty"`
	Excerpted       int              `json:"excerpted,omitempty"`
	Adapted         []string         `json:"adapted,omitempty"`
	ImagesDropped   int              `json:"imagesDropped,omitempty"`
	ResultsPruned   int              `json:"resultsPruned,omitempty"`
}

func describePrompt(state *projections.Session, p *projections.Prompt, prices usage.Prices) Prompt {
	plan := p.Plan
	described := Prompt{
		ID: p.ID, Time: p.Time, TurnID: p.Turn, Turn: p.TurnNumber, Purpose: cmp.Or(string(p.Purpose), "turn"),
		Engine: plan.Engine, Model: plan.Model, Degraded: plan.Degraded, Projection: plan.Projection, View: p.View, Status: "unanswered",
		API: plan.API, NotCarried: plan.Lost, Adapted: turn.LossesOf(plan).Adapted, Excerpted: plan.Excerpted, RequestID: p.RequestID,
		EstimatedTokens: plan.Tokens.Total(), Tokens: plan.Tokens, TokenBudget: plan.Budget, Usage: p.Usage,
		Thread: plan.Thread, Repaired: plan.Repaired, Trimmed: plan.Trimmed, ImagesDropped: plan.ImagesDropped, ResultsPruned: plan.ResultsPruned,
		Prefix: explain.PrefixOf(state, p), ClientTokens: p.ClientTokens, Cost: costOf(p, prices),
	}
	switch {
	case p.Replied:
		described.Status, described.Truncated = "replied", p.Truncated
	case plan.Purpose == events.PurposeHost:
		described.Status = "given"
	case p.Failure != nil:
		described.Status, described.Error = "failed", p.Failure.Message
	}
	return described
}

// promptsNamed returns all for no id, and for [explain.Latest] the latest of a turn or a host, if there is one.
func promptsNamed(state *projections.Session, id string) ([]projections.Prompt, error) {
	if id == "" {
		return state.Prompts, nil
	}
	for _, p := range slices.Backward(state.Prompts) {
		if isOfTurn := p.Purpose == "" || p.Purpose == events.PurposeHost; p.ID == id || id == explain.Latest && isOfTurn {
			return []projections.Prompt{p}, state.ReachesPrompt(&p)
		}
	}
	if err := state.Whole(); err != nil || id == explain.Latest {
		return nil, err
	}
	return nil, turn.Refuse(turn.CodeNotFound, "id", "the session has no prompt with the id %.80q", id)
}

func (g *Gateway) listPrompts(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	cursor, limit, err := readPaging(r)
	if err != nil {
		return err
	}
	page, id, view := newPage[Prompt](), r.URL.Query().Get("id"), g.Pipeline.View
	if id != "" {
		view = g.Pipeline.Peek
	}
	err = view(r.Context(), name, func(state *projections.Session) error {
		listed, err := promptsNamed(state, id)
		if err != nil {
			return err
		}
		prompts, next, err := pageOf(listed, func(p projections.Prompt) string { return p.ID }, cursor, limit)
		for i := range prompts {
			page.Data = append(page.Data, describePrompt(state, &prompts[i], g.Usage.Prices()))
		}
		page.Next = next
		return err
	})
	if err != nil {
		return err
	}
	return sendJSON(w, page)
}

func (g *Gateway) showPrompt(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var as *wire.Renderer
	if r.URL.Query().Get("format") == "openai" {
		as = &chat.Renderer
	}
	body, err := g.Pipeline.Prompt(r.Context(), name, r.PathValue("id"), as)
	if err == nil {
		send(w, http.StatusOK, body)
	}
	return err
}
