package projections

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Prompt is one model call and what came of it.
type Prompt struct {
	ID string
	// Number counts the session's calls, from 1.
	Number int
	Time   time.Time
	// Turn is the turn that was open at the time, if any.
	Turn string
	// TurnNumber is that turn's, from 1. For a host's prompt it is that of the turn to come.
	TurnNumber int
	// Version is the frame that holds the plan.
	Version uint64
	Plan    *events.Planned
	// Purpose is the plan's, unless a turn has proved to be a side call since.
	Purpose events.Purpose
	Replied bool
	Usage   events.Usage
	// RequestID is the provider's, from its reply or its failure.
	RequestID string
	// Truncated is as in [events.Replied].
	Truncated bool
	Failure   *events.ModelFailed
	// View is what the request of a turn's prompt changed.
	View ViewChange
	// Prefix is set for a turn's prompt.
	Prefix Prefix
	// ClientTokens is the host's count of the client's request, with all the history that the client has. It
	// is 0 for a call that no client asked for: a summary's, an engine's, or one after a hidden round. Format
	// 1 lacks it, and so does a host's prompt.
	ClientTokens *int

	// last is a side call's last message, and results are as in [SideCall].
	last    *engine.Entry
	results []engine.Message
	// repeated is as in [events.Replied].
	repeated string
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
	literal := &Literal{Entry: engine.Entry{Tokens: d.Tokens, Sources: d.Sources}, Value: d.Value}
	if d.Message != nil {
		literal.Message = *d.Message
	}
	s.literals[d.Hash], s.literalUses[d.Hash] = literal, s.promptCount()
}

func (s *Session) promptCount() int {
	if len(s.Prompts) == 0 {
		return 0
	}
	return s.Prompts[len(s.Prompts)-1].Number
}

// PromptNumbered returns the call with that [Prompt.Number], or nil.
func (s *Session) PromptNumbered(number int) *Prompt {
	if i, found := slices.BinarySearchFunc(s.Prompts, number, func(p Prompt, number int) int { return p.Number - number }); found {
		return &s.Prompts[i]
	}
	return nil
}

func (s *Session) plan(frame events.Frame, e events.Event, d *events.Planned) (err error) {
	p := Prompt{ID: e.ID, Number: s.promptCount() + 1, Time: e.Time(), Turn: s.Turn.ID, Version: frame.Version, Plan: d, Purpose: d.Purpose}
	for _, hash := range literalsOf(d) {
		if err := s.lacks(s.literals[hash] == nil); err != nil {
			return err
		}
		s.literalUses[hash] = p.Number
	}
	switch d.Purpose {
	case "":
		p.View, p.TurnNumber = s.viewChange, s.TurnsBegun()
		if n := len(s.Open.Nodes); n > 0 {
			s.Open.Nodes[n-1].Plan = d
		}
		previous := s.LastPrompt
		s.LastPrompt, err = s.extendPrompt(previous, d)
		p.Prefix = s.comparePrefix(d, previous)
	case events.PurposeHost:
		p.Turn, p.TurnNumber = "", s.TurnsBegun()+1
		s.HostPrompt, err = s.extendPrompt(s.HostPrompt, d)
	case events.PurposeSide:
		var messages []*engine.Entry
		if messages, err = s.extendPrompt(s.sidePrompts[d.System], d); len(messages) == 0 {
			return cmp.Or(err, errors.New("the side call has no message"))
		}
		p.Turn, p.last, p.results = "", messages[len(messages)-1], latestResults(messages)
		s.sidePrompts[d.System] = messages
	}
	if !d.IsFormat1() && d.Purpose != events.PurposeHost {
		p.ClientTokens = new(s.clientTokens(d))
	}
	s.Prompts = append(s.Prompts, p)
	return err
}

func (s *Session) relabel(plan *events.Planned) error {
	for i := range slices.Backward(s.Prompts) {
		if s.Prompts[i].Plan == plan {
			s.Prompts[i].Purpose = events.PurposeSide
			break
		}
	}
	return s.passOver(plan)
}

// MessagesOf returns those of the latest plan, unless it is a summary's or an engine's.
func (s *Session) MessagesOf(plan *events.Planned) []*engine.Entry {
	switch plan.Purpose {
	case events.PurposeSide:
		return s.SidePrompt(plan.System)
	case events.PurposeHost:
		return s.HostPrompt
	default:
		return s.LastPrompt
	}
}

// SidePrompt returns the messages of the latest side call whose system prompt has that hash.
func (s *Session) SidePrompt(system string) []*engine.Entry { return s.sidePrompts[system] }

// extendPrompt returns a plan's messages, in the memory of the previous prompt's if it only adds to them.
func (s *Session) extendPrompt(previous []*engine.Entry, plan *events.Planned) ([]*engine.Entry, error) {
	var rest []*engine.Entry
	kept := 0
	for i, part := range plan.Parts {
		switch {
		case part.Same == 0:
			messages, err := s.Resolve(plan.AsSent, part)
			if err != nil {
				return nil, err
			}
			rest = append(rest, messages...)
		case part.Same < 0 || part.From < 0 || part.Same > len(previous)-part.From:
			return nil, fmt.Errorf("the previous prompt does not have %d messages after its first %d", part.Same, part.From)
		case i == 0 && part.From == 0:
			kept = part.Same
		default:
			rest = append(rest, previous[part.From:][:part.Same]...)
		}
	}
	if kept < len(previous) { // the previous prompt stays as it is, for [Requests.LastAnswered]
		return slices.Concat(previous[:kept], rest), nil
	}
	return append(previous, rest...), nil
}

// Resolve returns the messages that ranges and literals stand for, each in its [Node.Form].
func (s *Session) Resolve(asSent bool, parts ...events.Part) ([]*engine.Entry, error) {
	var messages []*engine.Entry
	for _, part := range parts {
		if literal := s.literals[part.Literal]; literal != nil {
			messages = append(messages, &literal.Entry)
			continue
		}
		nodes, err := s.run(part)
		if err != nil {
			return nil, err
		}
		for _, n := range nodes {
			messages = append(messages, n.Form(asSent))
		}
	}
	return messages, nil
}

// run returns the consecutive entries that a part names.
func (s *Session) run(part events.Part) ([]*Node, error) {
	last := s.nodes[part.Last]
	if last == nil || part.Count < 1 || part.Count > last.Position+1 {
		return nil, fmt.Errorf("the log does not hold the prompt part %+v", part)
	}
	nodes := make([]*Node, part.Count)
	for i := range slices.Backward(nodes) {
		if last.isMissing {
			return nil, ErrTrimmed
		}
		nodes[i], last = last, last.Parent
	}
	return nodes, nil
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

// FindPrompt finds a call by its id. The empty id is the latest turn prompt.
func (s *Session) FindPrompt(id string) (*Prompt, error) {
	for i := range slices.Backward(s.Prompts) {
		if p := &s.Prompts[i]; p.ID == id || id == "" && p.Plan.Purpose == "" {
			return p, nil
		}
	}
	return nil, fmt.Errorf("no prompt has the id %q", id)
}

func (s *Session) reply(d *events.Replied) error {
	p, err := s.FindPrompt(d.Prompt)
	if err != nil {
		return err
	}
	p.Replied, p.Usage, p.Truncated = true, d.Usage, d.Truncated
	p.RequestID, p.repeated = d.RequestID, d.Repeated
	if err := s.lacks(d.Repeated != "" && s.literals[d.Repeated] == nil); err != nil {
		return err
	}
	if p.Plan.Purpose == events.PurposeSide {
		s.noteSideCall(p, d)
	}
	if d.Prompt != "" {
		return nil
	}
	if !d.Usage.Summed {
		s.measure(p, d.Usage.Input)
	}
	return s.addReply(d)
}

func (s *Session) modelFailed(d *events.ModelFailed) error {
	p, err := s.FindPrompt(d.Prompt)
	if err != nil {
		return err
	}
	p.Failure, p.RequestID = d, d.RequestID
	if d.Prompt == "" {
		s.measure(p, d.PromptTokens)
		return s.passOver(p.Plan)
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
