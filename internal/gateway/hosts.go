package gateway

import (
	"cmp"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/handlers"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// checkTarget checks what a host is assembling or compacting for. It returns the
// budget, or 0 for the model's.
func checkTarget(model string, budget *int) (int, error) {
	const maxBudget = 1 << 30
	switch {
	case len(model) > wire.MaxModelBytes:
		return 0, invalid("model", "model must have at most %d bytes", wire.MaxModelBytes)
	case budget == nil:
		return 0, nil
	case *budget < 1:
		return 0, invalid("tokenBudget", "tokenBudget must be at least 1")
	}
	return min(*budget, maxBudget), nil
}

func (g *Gateway) compact(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		Focus              string             `json:"focus"`
		CustomInstructions string             `json:"customInstructions"`
		Model              string             `json:"model"`
		TokenBudget        *int               `json:"tokenBudget"`
		Background         bool               `json:"background"`
		Written            *engine.Compaction `json:"written"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	budget, err := checkTarget(params.Model, params.TokenBudget)
	if err != nil {
		return err
	}
	if params.Written != nil {
		result, err := g.Pipeline.RecordSummary(r.Context(), name, *params.Written)
		if err != nil {
			return err
		}
		return sendJSON(w, result)
	}
	c := handlers.Compaction{Focus: cmp.Or(params.Focus, params.CustomInstructions), Model: params.Model, TokenBudget: budget}
	if params.Background {
		lease, served, err := g.Pipeline.QueueCompaction(r.Context(), name, c)
		if setServedHeaders(w.Header(), served); err == nil {
			send(w, http.StatusAccepted, []byte(`{"status":"accepted","lease":`+engine.JSONString(lease)+`}`))
		}
		return err
	}
	result, served, err := g.Pipeline.Compact(r.Context(), name, c)
	if setServedHeaders(w.Header(), served); err != nil {
		return err
	}
	return sendJSON(w, result)
}

func (g *Gateway) assemble(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		Prompt         string   `json:"prompt"`
		AvailableTools []string `json:"availableTools"`
		Model          string   `json:"model"`
		TokenBudget    *int     `json:"tokenBudget"`
	}
	asOpenAI, err := wantsOpenAI(r)
	if err = cmp.Or(err, g.readParams(w, r, &params)); err != nil {
		return err
	}
	budget, err := checkTarget(params.Model, params.TokenBudget)
	if err != nil {
		return err
	}
	a, err := g.Pipeline.Assemble(r.Context(), name, engine.AssembleParams{
		Prompt: params.Prompt, AvailableTools: params.AvailableTools, Model: params.Model, TokenBudget: budget,
	})
	if err != nil {
		return err
	}
	result := struct {
		Messages any `json:"messages"`
		engine.AssembleResult
		Trimmed int `json:"trimmed"`
	}{AssembleResult: a.AssembleResult, Trimmed: a.Trimmed}
	if asOpenAI {
		result.Messages = chat.FormatHistory(a.Messages)
	} else {
		messages := make([]engine.Message, len(a.Messages))
		for i := range messages {
			messages[i] = a.Messages[i].Message
		}
		result.Messages = messages
	}
	setServedHeaders(w.Header(), a.Served)
	return sendJSON(w, result)
}

func (g *Gateway) commitTurn(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		AdvancementKey string      `json:"advancementKey"`
		Messages       engine.JSON `json:"messages"`
		IsHeartbeat    bool        `json:"isHeartbeat"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	if err := g.checkKey("advancement key", "advancementKey", params.AdvancementKey); err != nil {
		return err
	}
	messages, fieldErr := chat.ParseEither(params.Messages, g.limits.Load().Messages)
	if fieldErr != nil {
		return fieldErr
	}
	status, err := g.Pipeline.CommitTurn(r.Context(), turn.HostTurn{Name: name, Key: params.AdvancementKey, Messages: messages, Heartbeat: params.IsHeartbeat})
	if err != nil {
		return err
	}
	g.metrics.commits.WithLabelValues(string(status)).Inc()
	return sendJSON(w, engine.CommitTurnResult{Status: status})
}

func (g *Gateway) listTools(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	tools, served, err := g.Pipeline.ListTools(r.Context(), name)
	if setServedHeaders(w.Header(), served); err != nil {
		return err
	}
	return sendJSON(w, map[string][]engine.Tool{"data": append([]engine.Tool{}, tools...)})
}

func (g *Gateway) callTool(w http.ResponseWriter, r *http.Request, name turn.Name) error {
	var params struct {
		Name        string      `json:"name"`
		Arguments   engine.JSON `json:"arguments"`
		ToolCallID  string      `json:"toolCallId"`
		TokenBudget *int        `json:"tokenBudget"`
	}
	if err := g.readParams(w, r, &params); err != nil {
		return err
	}
	budget, err := checkTarget("", params.TokenBudget)
	if params.Arguments == "" || params.Arguments == "null" {
		params.Arguments = "{}"
	}
	switch {
	case err != nil:
		return err
	case params.Name == "":
		return invalid("name", "name must be that of one of the engine's tools")
	case params.Arguments[0] != '{':
		return invalid("arguments", "arguments must be an object")
	}
	result, served, err := g.Pipeline.CallTool(r.Context(), name, engine.CallToolParams{
		Name: params.Name, Arguments: params.Arguments, ToolCallID: params.ToolCallID, TokenBudget: budget,
	})
	if setServedHeaders(w.Header(), served); err != nil {
		return err
	}
	return sendJSON(w, result)
}
