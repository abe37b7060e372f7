// Package explain answers "did the model see this?" for the inspector, the command line and replays. It follows a
// session's log up to a prompt, searches the request that was sent, and accounts for each entry of the transcript.
package explain

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// maxListed bounds the places and the matches of an answer.
const maxListed = 50

// Basis is what an explanation is of.
type Basis string

const (
	// OfPrompt is a request that the gateway sent.
	OfPrompt Basis = "prompt"
	// OfHost is what a host that calls its model itself was given, with its own turn if it has committed that.
	OfHost Basis = "host"
	// OfContext is the context after a turn of which the log has no prompt, such as an imported one.
	OfContext Basis = "context"
	// OfRerun is a prompt of a what-if, which no model got.
	OfRerun Basis = "rerun"
)

// Explanation accounts for a prompt, by the session of that moment.
type Explanation struct {
	Basis Basis `json:"basis"`
	Moment
	// Failure is why the model refused the prompt. Truncated says that its server seems to have read only a part.
	Failure   string `json:"failure,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`

	// Sent has one element for each message after the system prompt. It and Omitted are only for a turn's prompt.
	Sent    []Stretch `json:"sent"`
	Omitted []Stretch `json:"omitted"`
	// Summary is the id of the summary that was in force. Covers says how many entries it
	// and each earlier one of the branch stood for, by their ids.
	Summary string         `json:"summary,omitempty"`
	Covers  map[string]int `json:"covers"`

	// Addition is the engine's text for a host's system prompt. It comes with the messages.
	Addition string `json:"addition,omitempty"`

	// Answer is [Explanation.Verdict], if a text was looked for.
	Answer string `json:"verdict,omitempty"`
	// Seen says that the prompt has the text, in Found parts, of which Places holds the first.
	Seen   bool    `json:"seen"`
	Found  int     `json:"found"`
	Places []Place `json:"places"`
	// Matches holds the first of the Matched entries that have the text.
	Matches []Match `json:"matches"`
	Matched int     `json:"matched"`
	// Left is set if the prompt lacks the text and an earlier turn's had it.
	Left *Departure `json:"left,omitempty"`
}

// Moment names a model call by its id, its number in the session and its turn's. A turn without a prompt has only the last.
type Moment struct {
	Prompt string `json:"prompt,omitempty"`
	Call   int    `json:"call,omitempty"`
	Turn   int    `json:"turn,omitempty"`
}

// Explainer is shown each event of a log until it has what it needs.
type Explainer struct {
	// WithMessages asks for each [Stretch.Message].
	WithMessages bool

	ctx    context.Context //nolint:containedctx // it lasts for one fold, whose callback has none
	target Target
	search searcher
	trail  trail
	// request holds the entries of the running step, and failures is as in [account].
	request  []engine.Entry
	failures map[string]string
	// given is the latest prompt of a host's, until its turn is committed.
	given *projections.Prompt

	result *Explanation
	err    error
}

// New returns an explainer that also looks for q, unless that is zero.
func New(ctx context.Context, target Target, q Query) *Explainer {
	return &Explainer{ctx: ctx, target: target, search: searcher{q, map[*engine.Entry]string{}}, failures: map[string]string{}}
}

// Observe takes an event with the session as it has left it, and reports whether later ones no longer matter.
func (x *Explainer) Observe(s *projections.Session, e events.Event) (done bool) {
	if x.result != nil || x.err != nil {
		return x.err != nil || x.noteOutcome(s, e)
	}
	switch d := e.Data.(type) {
	case *events.Created:
		if x.target == (Target{}) {
			x.explainTurn(s, nil)
		}
	case *events.Admitted:
		x.request = slices.Clone(d.Entries)
	case *events.Replied:
		x.request = append(append(x.request, d.Entry), d.Results...)
	case *events.StepFailed:
		for _, entry := range x.request {
			x.failures[entry.ID] = d.Reason
		}
	case *events.Planned:
		x.observePrompt(s, &s.Prompts[len(s.Prompts)-1])
	case *events.Committed:
		if commit := s.Commits[len(s.Commits)-1]; commit.Turn == x.target.Turn {
			x.explainTurn(s, commit.Nodes)
		}
		x.given = nil
	}
	return x.err != nil || x.result != nil && x.result.Basis != OfPrompt
}

// Result is for after the last event.
func (x *Explainer) Result() (*Explanation, error) {
	if x.result == nil && x.err == nil {
		return nil, turn.Refuse(turn.CodeNotFound, "id", "the session has changed, and no longer has that prompt")
	}
	if x.err == nil && x.search.Query != (Query{}) {
		x.result.Answer = x.result.Verdict()
	}
	return x.result, x.err
}

func (x *Explainer) noteOutcome(s *projections.Session, e events.Event) (done bool) {
	if x.result.Basis != OfPrompt {
		return true
	}
	p := s.Prompts[x.result.Call-1]
	if x.result.Truncated = p.Truncated; p.Failure != nil {
		x.result.Failure = p.Failure.Message
	}
	_, stepFailed := e.Data.(*events.StepFailed)
	return p.Replied || p.Failure != nil || stepFailed
}

func (x *Explainer) observePrompt(s *projections.Session, p *projections.Prompt) {
	c := call{Moment: Moment{p.ID, len(s.Prompts), p.TurnNumber}, plan: p.Plan}
	if c.isOfTurn() {
		c.messages = s.MessagesOf(p.Plan)
		x.trail.add(&x.search, s, c)
	}
	if p.Plan.Purpose == events.PurposeHost {
		x.given = new(*p)
	}
	if p.ID != x.target.Prompt {
		return
	}
	basis := OfPrompt
	if p.Plan.Purpose == events.PurposeHost {
		basis = OfHost
	}
	x.explain(s, basis, c)
}

// explainTurn is for a turn that the gateway made no prompt for.
func (x *Explainer) explainTurn(s *projections.Session, committed []*projections.Node) {
	c, basis := call{Moment: Moment{Turn: len(s.TurnIDs)}, plan: &events.Planned{Purpose: events.PurposeHost}}, OfContext
	if x.given == nil {
		for i := range s.Context {
			c.messages = append(c.messages, &s.Context[i])
		}
		x.trail.add(&x.search, s, c)
	} else {
		basis, c.Prompt, c.plan, c.messages = OfHost, x.given.ID, x.given.Plan, slices.Clone(s.HostPrompt)
		for _, n := range committed {
			c.messages = append(c.messages, n.Shown())
		}
	}
	x.explain(s, basis, c)
}

func (x *Explainer) explain(s *projections.Session, basis Basis, c call) {
	result := &Explanation{Basis: basis, Moment: c.Moment, Sent: []Stretch{}, Omitted: []Stretch{}, Covers: map[string]int{}, Places: []Place{}, Matches: []Match{}}
	var a *account
	if c.isOfTurn() {
		a = newAccount(s, c.plan, c.messages, x.failures)
		result.Sent, result.Omitted = a.sent(), a.omitted()
		if a.summary != nil {
			result.Summary = a.summary.ID
		}
		for summary, through := range s.Summaries() {
			if s.OnPath(through) {
				result.Covers[summary.ID] = through.Position + 1
			}
		}
	}
	if x.result = result; x.WithMessages {
		x.err = c.attachMessages(s, result)
	}
	if x.err != nil || x.search.Query == (Query{}) {
		return
	}

	places, err := c.search(s, x.search.Query)
	result.Seen, result.Found = len(places) > 0, len(places)
	result.Places = append(result.Places, places[:min(len(places), maxListed)]...)
	if x.err = err; a == nil || err != nil {
		return
	}
	for i, e := range c.messages {
		result.Sent[i].Holds = result.Seen && x.search.in(e) != ""
	}
	matches := a.matches(&x.search, result.Seen)
	result.Matched = len(matches)
	result.Matches = append(result.Matches, matches[:min(len(matches), maxListed)]...)
	if !result.Seen {
		result.Left, x.err = x.trail.departure(x.ctx, s, x.search.Query)
	}
}

// call is a prompt. Its messages are set only if it is a turn's or a host's, and can then be searched at any later time.
type call struct {
	Moment
	plan     *events.Planned
	messages []*engine.Entry
}

func (c call) isOfTurn() bool { return c.plan.Purpose == "" || c.plan.Purpose == events.PurposeHost }

func (c call) search(s *projections.Session, q Query) ([]Place, error) {
	if c.plan.Purpose == events.PurposeHost {
		return c.searchGiven(s, q), nil
	}
	body, err := c.request(s)
	return q.placesIn(body), err
}

// request returns the body as it was sent, with all that a provider's thread held for it.
func (c call) request(s *projections.Session) (engine.JSON, error) {
	renderer, err := wire.RendererNamed(c.plan.Renderer)
	if err != nil {
		return "", err
	}
	messages := c.messages
	if messages == nil {
		messages = s.MessagesOf(c.plan)
	}
	prompt, err := turn.PromptWith(s, c.plan, messages)
	if err != nil {
		return "", err
	}
	prompt.Thread.Previous, prompt.Thread.Held = "", 0
	body, _ := renderer.Render(prompt)
	body, _ = wire.Refusals(c.plan.Adapted).Adapt(body)
	return engine.JSON(body), nil
}

// searchGiven is for messages that were handed over as they are.
func (c call) searchGiven(s *projections.Session, q Query) (places []Place) {
	addition := cmp.Or(s.Literal(c.plan.Addition), &projections.Literal{})
	if preview, found := q.findIn(contentOf(addition.Value)); found {
		places = append(places, Place{Part: "system", Preview: preview})
	}
	for i, e := range c.messages {
		if preview, found := q.findIn(contentOfMessage(e.Message)); found {
			places = append(places, Place{Part: "message", Index: i, Role: string(e.Role), Preview: preview})
		}
	}
	return places
}
