package turn

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// Aside is a model call that is no step of a turn: a summary's, an engine's or a client's side
// call. It claims nothing. Its host calls [Aside.Plan], and then [Aside.Replied] or [Aside.Failed].
type Aside struct {
	// Report is what it has done so far.
	Report Report
	// Cut says that the server seems to have read only part of the prompt that it has answered.
	Cut bool

	env Env
	// req has all but the messages, which draft adds to a prompt and describes in its plan.
	req   *wire.Request
	draft func(w *writer, l Limits, prompt *wire.Prompt, plan *events.Planned) error
	// limits are lowered by refusals, and given are as they were at the start.
	limits, given Limits
	retries       retries
	refusedFields wire.Refusals
	// side is set for a client's call, whose messages are fitted to the window.
	side *sideCall

	// prompt is the id of the latest plan.
	prompt string
	plan   *events.Planned
	// sentTokens is that prompt's size in the model's tokens.
	sentTokens int
}

func newAside(env Env, req *wire.Request, l Limits) *Aside {
	return &Aside{env: env, req: addressed(req, l), limits: l, given: l}
}

// Plan returns the body of the next attempt, and the events that record it.
func (a *Aside) Plan(s *projections.Session) (body []byte, batch []events.Event, _ error) {
	w, renderer := newWriter(a.env, s), a.limits.Target.renderer()
	prompt := wire.Prompt{API: a.req.API, Fields: a.req.Fields, System: a.req.System, Tools: a.req.Tools}
	plan := &events.Planned{Model: a.req.Model, Renderer: renderer.Name}
	if err := a.draft(w, a.limits, &prompt, plan); err != nil {
		return nil, nil, err
	}
	a.sentTokens = ScaleOf(s, a.req.Model).ForOtherText().ToModel(plan.Tokens.Total())
	a.limits.capOutput(&prompt, a.req, a.sentTokens)
	body = a.limits.render(prompt, plan)
	w.plan(plan, prompt, events.Hash(body), measure(s, nil, a.req), a.given)
	a.prompt, a.plan = w.events[len(w.events)-1].ID, plan
	a.Report.SessionID, a.Report.Losses = s.ID, LossesOf(plan)
	return body, w.events, nil
}

// Stream asks for the reply to a call of the gateway's own as a stream.
func (a *Aside) Stream() { a.req.Fields = wire.Common().Streamed(a.req.Fields) }

// Replied returns the events for the model's reply.
func (a *Aside) Replied(s *projections.Session, reply wire.Reply) []events.Event {
	w := newWriter(a.env, s)
	d := &events.Replied{Prompt: a.prompt, Entry: engine.Entry{Message: reply.Message}, Usage: reply.Usage, RequestID: reply.RequestID}
	a.Report.Refused = a.refusedFields
	a.Cut = a.side == nil && a.wasCut(s, reply)
	d.Truncated = a.Cut
	if a.Cut && reply.Usage.Input < a.plan.Tokens.Total()/2 { // a lesson holds for every session, so it needs more proof
		a.Report.TruncatedTo, a.Report.TruncatedFrom = reply.Usage.Input, a.plan.Tokens.Total()
	}
	if a.side != nil { // a client may ask for it again
		d.Entry.Message = a.side.extras.joinPrefill(a.req.API, reply.Message, d)
		d.Key, d.Digest = a.side.req.Key, a.side.req.history.digest
		d.Marks.Names, d.Title = a.side.req.nameMarks(reply), a.side.title(d.Entry.Message)
		w.response(d, a.req.API, reply)
	}
	w.add(d)
	return w.events
}

// wasCut reports whether the usage shows that a server read only part of a prompt of plain text. A
// false alarm costs only a smaller prompt, so this is readier to say so than [truncated].
func (a *Aside) wasCut(s *projections.Session, reply wire.Reply) bool {
	const leastWindow, windowUnit, slack = 512, 1024, 8
	read, sent := max(reply.Usage.Input, reply.Usage.Cached()), a.plan.Tokens.Total()
	if read < leastWindow || sent <= read {
		return false
	}
	if fillsWindow := (read+slack)%windowUnit <= slack; fillsWindow && sent-read > read/32 {
		return true
	}
	if reply.Usage.Cached() > 0 {
		read = reply.Usage.Input + reply.Usage.Cached() // not all servers count those in the usage
	}
	least := sent / 2
	if s.Gauge.Model == a.req.Model { // which shows how the model counts
		least = min(sent, ScaleOf(s, a.req.Model).ToModel(sent)) * 2 / 3
	}
	return read < least && sent-read >= minMissingTokens
}

// Failed returns the event for a failure, and whether to plan again after a wait.
func (a *Aside) Failed(failure *wire.Failure, relayed bool) (_ *events.ModelFailed, wait time.Duration, again bool) {
	lesson := &a.Report.Lesson
	remedy, wait := a.retries.next(failure, relayed, a.limits.MaxWait)
	smaller := (remedy == shrinkPrompt || remedy == lowerCap) && a.limits.learnWindow(failure, lesson)
	switch remedy {
	case repeat:
		again = true
	case adaptField:
		again = a.limits.Adapt(failure, &a.refusedFields)
	case omitRefused:
		again = a.side != nil && a.side.omitMore(failure.Cause)
	case shrinkPrompt:
		again = a.side != nil && (smaller || failure.Kind == wire.KindOverflow)
		if again && !smaller { // the refusal names no window, so this is a guess for one call
			a.limits.Window = min(a.limits.Window, a.sentTokens) * 2 / 3
		}
	case lowerCap:
		sent := cmp.Or(a.plan.MaxOutput, a.req.MaxOutput)
		again = failure.Cause == wire.CauseOutputCap && a.limits.lowerOutputCap(failure, lesson, a.req.MaxOutput, sent, a.sentTokens)
	default:
	}
	return failureEvent(a.prompt, failure), wait, again
}

// NewSummaryCall returns a call to the summary model.
func NewSummaryCall(env Env, engineID, model string, l Limits, q legacy.Question) *Aside {
	a := newAside(env, wire.Common().Compose(model, q.System, 0, nil), l)
	quoted := tokens.Entry(engine.NewMessage(engine.RoleUser, q.Text()))
	a.draft = func(w *writer, _ Limits, prompt *wire.Prompt, plan *events.Planned) error {
		if slices.ContainsFunc(q.Entries, func(e engine.Entry) bool { return !isOnBranch(w.s, w.s.Node(e.ID)) }) {
			return ErrStale
		}
		prompt.Messages = []*engine.Entry{&quoted}
		plan.Purpose, plan.Engine = events.PurposeSummary, engineID
		plan.Tokens = events.Breakdown{System: measure(w.s, nil, a.req).system, History: quoted.Tokens}
		plan.Quote = &events.Quote{
			Before: w.value(engine.JSONString(q.Before), 0), After: w.value(engine.JSONString(q.After), 0),
			Parts: w.parts(pointers(q.Entries), nil, forms{}, nil), Start: q.Start, End: q.End,
		}
		return nil
	}
	return a
}

// NewEngineCall returns a call of an engine's own.
func NewEngineCall(env Env, engineID string, l Limits, req engine.CompleteRequest) (*Aside, error) {
	system := req.SystemPrompt
	var messages []engine.Entry
	for _, m := range req.Messages {
		switch {
		case m.Role != wire.RoleSystem:
			messages = append(messages, tokens.Entry(m))
		case system == "":
			system = m.Text()
		default:
			system += "\n\n" + m.Text()
		}
	}
	messages, _ = transcript.Repair(messages, tokens.Message)
	if len(messages) == 0 {
		return nil, errors.New("a completion needs a user message")
	}
	a := newAside(env, wire.Common().Compose(req.Model, "", req.MaxTokens, req.Temperature), l)
	a.draft = func(w *writer, _ Limits, prompt *wire.Prompt, plan *events.Planned) error {
		prompt.Addition, prompt.Messages = system, pointers(messages)
		plan.Purpose, plan.Engine = events.PurposeEngine, engineID
		plan.Tokens = events.Breakdown{System: tokens.Text(system), Additions: engine.TotalTokens(messages)}
		plan.Parts = w.parts(prompt.Messages, nil, forms{}, nil)
		return nil
	}
	return a, nil
}
