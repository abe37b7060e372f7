package turn

import (
	"errors"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/projections"
)

// PlanCompletion is [PlanSummary] for a call of an engine's own.
func PlanCompletion(s *projections.Session, env Env, engineID string, l Limits, req engine.CompleteRequest) (body []byte, batch []events.Event, err error) {
	prompt := openai.Prompt{Fields: l.Target.address("", req.Model), Addition: req.SystemPrompt}
	if req.MaxTokens > 0 {
		prompt.Fields = prompt.Fields.With("max_tokens", engine.JSON(strconv.Itoa(req.MaxTokens)))
	}
	if req.Temperature != nil {
		prompt.Fields = prompt.Fields.With("temperature", engine.JSON(strconv.FormatFloat(*req.Temperature, 'g', -1, 64)))
	}
	var messages []engine.Entry
	for _, m := range req.Messages {
		if m.Role == "system" {
			prompt.Addition = joinParagraphs(prompt.Addition, m.Text())
		} else {
			messages = append(messages, tokens.Entry(m))
		}
	}
	if messages, _ = transcript.Repair(messages, tokens.Message); len(messages) == 0 {
		return nil, nil, errors.New("a completion needs a user message")
	}
	prompt.Messages = pointers(messages)
	size := events.Breakdown{System: tokens.Text(prompt.Addition), Additions: engine.TotalTokens(messages)}
	l.capOutput(&prompt, max(0, req.MaxTokens), ScaleOf(s, req.Model).ForOtherText().ToModel(size.Total()))
	renderer := l.Target.renderer()
	body = renderer.Body(prompt)

	w := newWriter(env, s)
	plan := &events.Planned{
		Purpose: events.PurposeEngine, Engine: engineID, Model: req.Model, Renderer: renderer.Name, Hash: events.Hash(body),
		Fields: w.value(prompt.Fields, tokens.Text(string(prompt.Fields))),
		Tokens: size, MaxOutput: prompt.MaxOutput,
	}
	if prompt.Addition != "" {
		plan.Addition = w.value(engine.JSONString(prompt.Addition), plan.Tokens.System)
	}
	for _, e := range prompt.Messages {
		plan.Parts = append(plan.Parts, events.Part{Literal: w.message(e)})
	}
	w.add(plan)
	return body, w.events, nil
}

func joinParagraphs(a, b string) string {
	if a == "" {
		return b
	}
	return a + "\n\n" + b
}
