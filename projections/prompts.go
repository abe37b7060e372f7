package projections

import (
	"fmt"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Prompt is one model call and what came of it.
type Prompt struct {
	ID   string
	Time time.Time
	// Turn is the turn that was open at the time, if any.
	Turn string
	// Version is the frame that holds the plan.
	Version uint64
	Plan    *events.Planned
	Replied bool
	Usage   events.Usage
	// Truncated is as in [events.Replied].
	Truncated bool
	Failure   *events.ModelFailed
}

// Literal is a stored [events.Literal]. Entry has its count, and its message if
// it is one.
type Literal struct {
	engine.Entry
	Value engine.JSON
}

// Gauge pairs the host's count of a prompt with the model's own.
type Gauge struct {
	Model               string
	Estimated, Reported int
}

// Literal returns the literal with that hash, or nil.
func (s *Session) Literal(hash string) *Literal { return s.literals[hash] }

func (s *Session) storeLiteral(d *events.Literal) {
	literal := &Literal{Entry: engine.Entry{Tokens: d.Tokens}, Value: d.Value}
	if d.Message != nil {
		literal.Message = *d.Message
	}
	s.literals[d.Hash] = literal
}

func (s *Session) plan(frame events.Frame, e events.Event, d *events.Planned) error {
	s.Prompts = append(s.Prompts, Prompt{ID: e.ID, Time: e.Time(), Turn: s.Turn.ID, Version: frame.Version, Plan: d})
	if d.Purpose != "" {
		return nil
	}
	parts, same := d.Parts, 0
	if len(parts) > 0 && parts[0].Same != 0 {
		parts, same = parts[1:], parts[0].Same
	}
	if same < 0 || same > len(s.LastPrompt) {
		return fmt.Errorf("the previous prompt does not have %d messages", same)
	}
	rest, err := s.Resolve(parts...)
	s.LastPrompt = append(s.LastPrompt[:same], rest...)
	return err
}

// Resolve returns the messages that ranges and literals stand for.
func (s *Session) Resolve(parts ...events.Part) ([]*engine.Entry, error) {
	var messages []*engine.Entry
	for _, part := range parts {
		if literal := s.literals[part.Literal]; literal != nil {
			messages = append(messages, &literal.Entry)
			continue
		}
		last := s.nodes[part.Last]
		if last == nil || part.Count < 1 || part.Count > last.Position+1 {
			return nil, fmt.Errorf("the log does not hold the prompt part %+v", part)
		}
		start := len(messages)
		for n := last; len(messages) < start+part.Count; n = n.Parent {
			messages = append(messages, &n.Entry)
		}
		slices.Reverse(messages[start:])
	}
	return messages, nil
}

// TurnPrompt returns the latest prompt of a turn, up to the frame with that
// version, or nil.
func (s *Session) TurnPrompt(version uint64) *Prompt {
	for i := range slices.Backward(s.Prompts) {
		if p := &s.Prompts[i]; p.Plan.Purpose == "" && p.Version <= version {
			return p
		}
	}
	return nil
}

// prompt finds a call by its id. The empty id is the latest turn prompt.
func (s *Session) prompt(id string) (*Prompt, error) {
	for i := range slices.Backward(s.Prompts) {
		if p := &s.Prompts[i]; p.ID == id || id == "" && p.Plan.Purpose == "" {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no prompt has the id %q", id)
}

func (s *Session) reply(d *events.Replied) error {
	p, err := s.prompt(d.Prompt)
	if err != nil {
		return err
	}
	p.Replied, p.Usage, p.Truncated = true, d.Usage, d.Truncated
	if d.Prompt != "" {
		return nil
	}
	s.measure(p, d.Usage.Input)
	err = s.extendTurn(0, []engine.Entry{d.Entry})
	s.Open.Answered = len(s.Open.Nodes)
	return err
}

func (s *Session) modelFailed(d *events.ModelFailed) error {
	p, err := s.prompt(d.Prompt)
	if err != nil {
		return err
	}
	if p.Failure = d; d.Prompt == "" {
		s.measure(p, d.PromptTokens)
	}
	return nil
}

// measure passes over a report of under half the estimate. No tokenizer is that
// much better: the usage is missing, or the server cut the prompt. Nor does a count
// that includes a thread's hidden reasoning say anything of the tokenizer.
func (s *Session) measure(p *Prompt, reported int) {
	if estimated := p.Plan.Tokens.Total(); estimated > 0 && !p.Truncated && !s.thread.reasoned && reported >= (estimated+1)/2 {
		s.Gauge = Gauge{Model: p.Plan.Model, Estimated: estimated, Reported: reported}
	}
}
