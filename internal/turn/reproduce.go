package turn

import (
	"errors"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// Reproduce returns the request body that a plan stands for, checked against its
// hash. The session must be as it was right after the plan's frame.
func Reproduce(s *projections.Session, plan *events.Planned) ([]byte, error) {
	return reproduce(s, plan, nil, nil, events.Hash)
}

// Reproducer takes a session's plans in order, and works only on what is new in each. Its zero value is ready.
type Reproducer struct {
	rendered wire.Memo
	series   wire.Series
	hasher   events.Hasher
	// inSeries says that the hasher's last text was the series' last body.
	inSeries bool
}

// Reproduce is like the function. The body is valid until the next call.
func (r *Reproducer) Reproduce(s *projections.Session, plan *events.Planned) ([]byte, error) {
	if plan.Purpose != "" { // the next turn's prompt goes on from the last turn's
		return Reproduce(s, plan)
	}
	return reproduce(s, plan, &r.rendered, &r.series, r.hash)
}

func (r *Reproducer) hash(body []byte) string {
	unchanged, inSeries := r.series.Unchanged(body)
	if !r.inSeries {
		unchanged = 0
	}
	r.inSeries = inSeries
	return r.hasher.HashAfter(body, unchanged)
}

func reproduce(s *projections.Session, plan *events.Planned, memo *wire.Memo, series *wire.Series, hash func([]byte) string) ([]byte, error) {
	renderer, err := wire.RendererNamed(plan.Renderer)
	if err != nil {
		return nil, err
	}
	prompt, err := PromptOf(s, plan)
	if err != nil {
		return nil, err
	}
	prompt.Memo, prompt.Series = memo, series
	body, _ := renderer.Render(prompt)
	body, _ = wire.Refusals(plan.Adapted).Adapt(body)
	if hash(body) != plan.Hash {
		return nil, errors.New("the prompt that the log describes does not have the hash that was recorded")
	}
	return body, nil
}

// PromptOf is like [Reproduce], but returns all that the model saw, for any renderer.
func PromptOf(s *projections.Session, plan *events.Planned) (wire.Prompt, error) {
	return PromptWith(s, plan, s.MessagesOf(plan))
}

// PromptWith is [PromptOf] for messages that were taken from the session earlier.
func PromptWith(s *projections.Session, plan *events.Planned, messages []*engine.Entry) (prompt wire.Prompt, err error) {
	value := func(hash string) engine.JSON { return literalValue(s, hash) }
	text := func(hash string) string {
		text, _ := value(hash).Text()
		return text
	}
	prompt = wire.Prompt{
		Fields: value(plan.Fields), System: value(plan.System), Tools: value(plan.Tools),
		Addition: text(plan.Addition), MaxOutput: plan.MaxOutput, Messages: messages, Thread: threadOf(plan), Prefill: plan.Prefill,
		EditedFrom: plan.EditedFrom,
	}
	if prompt.API, err = wire.APINamed(plan.API); err != nil {
		return prompt, err
	}
	if prompt.Tools, err = withEngineTools(prompt.API, prompt.Tools, value(plan.EngineTools)); err != nil {
		return prompt, err
	}
	if plan.Purpose == events.PurposeEngine {
		if prompt.Messages, err = s.Resolve(false, plan.Parts...); err != nil {
			return prompt, err
		}
	}
	if quote := plan.Quote; quote != nil {
		parts := quote.Parts
		if quote.Last != "" {
			parts = []events.Part{{Last: quote.Last, Count: quote.Count}}
		}
		entries, err := s.Resolve(false, parts...)
		if err != nil {
			return prompt, err
		}
		q := legacy.Question{Before: text(quote.Before), After: text(quote.After), Start: quote.Start, End: quote.End}
		for _, e := range entries {
			q.Entries = append(q.Entries, *e)
		}
		prompt.Messages = []*engine.Entry{{Message: engine.NewMessage(engine.RoleUser, q.Text())}}
	}
	if held := prompt.Thread.Held; held < 0 || held > len(prompt.Messages) {
		return prompt, errors.New("the plan's thread holds more messages than its prompt has")
	}
	return prompt, nil
}
