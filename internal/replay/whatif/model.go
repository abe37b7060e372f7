package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
	"github.com/turnpipe/turnpipe/projections"
)

// maxPlaceholderTokens is half of the longest summary that is ever asked for.
const maxPlaceholderTokens = 2000

// capabilities are those of every model of a rerun.
var capabilities = []engine.Capability{
	engine.CanBootstrap, engine.CanAssemble, engine.CanAfterTurn, engine.CanMaintain, engine.CanCompact, engine.CanComplete, engine.CanProjectThread,
}

var errNoAnswer = errors.New("no recorded answer fits")

// upstreamAllowed marks the context of a summary that the log has been found to lack.
type upstreamAllowed struct{}

// models answers the host's calls from the log.
type models struct {
	*bench
	recording *Recording
	options   Options

	// step is the one that is being rerun, or the last. Model and limits are its request's.
	step   *recordedStep
	model  string
	limits turn.Limits
	// learnedWindow is what a refusal has shown of a window that was given.
	learnedWindow int
	// asked counts the uses of the recorded answers to each request.
	asked map[string]int
}

// adjusted returns recorded limits with those that were given.
func (m *models) adjusted(l turn.Limits) turn.Limits {
	if m.options.Adjust != nil {
		m.options.Adjust(&l)
	}
	if m.options.Window > 0 {
		l.Window = cmp.Or(m.learnedWindow, m.options.Window)
	}
	return l
}

// Discover has nothing to ask, since the log holds each prompt's limits.
func (*models) Discover(context.Context, string) {}

func (m *models) Describe(name string) turn.Model {
	limits := m.limits
	switch other, recorded := m.recording.limits[name]; {
	case name == m.model:
	case recorded:
		limits = other
		limits.Window = cmp.Or(other.Window, m.limits.Window)
	case name != "":
		limits.Target = turn.Target{}
	}
	return turn.Model{Limits: m.adjusted(limits), Listed: true, Capabilities: capabilities}
}

func (m *models) Learn(name string, lesson turn.Lesson) {
	if name == m.model && lesson.Window > 0 {
		m.limits.Window, m.learnedWindow = lesson.Window, lesson.Window
	}
}

func (m *models) Complete(ctx context.Context, _ turn.Target, call wire.Call) (wire.Reply, error) {
	hash := events.Hash(call.Body)
	var plan *events.Planned
	m.session.Read(func(state *projections.Session) {
		for _, p := range slices.Backward(state.Prompts) {
			if plan = p.Plan; plan.Hash == hash {
				return
			}
		}
	})
	if plan.Purpose == "" {
		return wire.Reply{}, m.outcomeOf(plan, len(call.Body))
	}
	if answers := m.recording.answers[hash]; len(answers) > 0 {
		return m.recorded(hash, answers)
	}
	if plan.Purpose == events.PurposeSummary && ctx.Value(upstreamAllowed{}) == nil {
		return wire.Reply{}, errNoAnswer
	}
	return m.unrecorded(ctx, plan)
}

// recorded gives the answers to one request in the order they came, and then the last again.
func (m *models) recorded(hash string, answers []*answer) (wire.Reply, error) {
	var a *answer
	m.locked(func() {
		a = answers[min(m.asked[hash], len(answers)-1)]
		m.asked[hash]++
	})
	switch {
	case a.failure != nil:
		return wire.Reply{}, turn.FailureOf(a.failure)
	case a.useless != "":
		return wire.Reply{}, &wire.Failure{Message: a.useless}
	}
	return replyOf(a.text, a.usage), nil
}

func replyOf(text string, usage events.Usage) wire.Reply {
	return wire.Reply{Message: engine.NewMessage(engine.RoleAssistant, text), FinishReason: "stop", Usage: usage}
}

// unrecorded asks the upstream if there is one, which speaks chat whatever the recorded backend did.
func (m *models) unrecorded(ctx context.Context, plan *events.Planned) (reply wire.Reply, err error) {
	var body []byte
	var request *wire.Request
	m.session.Read(func(state *projections.Session) {
		var prompt wire.Prompt
		if prompt, err = turn.PromptOf(state, plan); err == nil {
			prompt.MaxOutput = 0
			body, _ = chat.Renderer.Render(prompt)
			request, err = requestOf(state, plan)
		}
	})
	if err != nil {
		return reply, err
	}
	upstream := m.options.Model
	if upstream == nil {
		m.locked(func() { m.totals.Placeholders++ })
		m.note("no recorded answer fits the engine's model call, so it got a placeholder")
		return replyOf(placeholder(body, cmp.Or(request.MaxOutput/2, maxPlaceholderTokens)), events.Usage{}), nil
	}
	m.locked(func() { m.totals.ModelCalls++ })
	m.note("no recorded answer fits, so %s was asked", upstream.Name())
	if reply, err = upstream.Complete(ctx, wire.Call{Body: body}); err != nil {
		m.note("the upstream failed: %v", err)
	}
	return reply, err
}

// placeholder has about a quarter of its request's tokens, and no more than most. It
// differs from request to request, as an answer would, so no cache seems to hold it.
func placeholder(request []byte, most int) string {
	label := fmt.Sprintf("[Placeholder %.6s: no model wrote this.]", events.Hash(request))
	size := min(most, maxPlaceholderTokens, tokens.Text(string(request))/4)
	return label + strings.Repeat(" filler", max(0, size-tokens.Text(label)))
}

// summarise runs the built-in summariser on the recorded answers. If one is lacking it
// takes a recorded summary of the same entries, or asks the upstream, or keeps a placeholder.
func (m *models) summarise(summariser legacy.Summariser, ctx context.Context, job legacy.Job) (legacy.Summary, error) { //nolint:revive // as a method expression has it
	var beforeTrial measure.Meter
	m.locked(func() { beforeTrial = m.scorer.Meter })
	madeUp, trial := false, summariser
	trial.Ask = func(ctx context.Context, q legacy.Question) (string, error) {
		text, err := summariser.Ask(ctx, q)
		if errors.Is(err, errNoAnswer) {
			madeUp = true
			return placeholder([]byte(q.Text()), job.Budget/8), nil
		}
		return text, err
	}
	summary, err := trial.Summarise(ctx, job)
	if !madeUp || err != nil {
		return summary, err
	}
	switch recorded, fits := m.recording.summaries[m.origins.of(job.Entries[summary.Covers-1].ID)]; {
	case fits:
		summary.Text = recorded
		m.note("a recorded summary of the same entries is used")
	case m.options.Model != nil:
		m.locked(func() { m.scorer.Meter = beforeTrial })
		return summariser.Summarise(context.WithValue(ctx, upstreamAllowed{}, true), job)
	default:
		m.locked(func() { m.totals.Placeholders++ })
		m.note("no recorded summary fits, so a placeholder of %d tokens stands in", tokens.Text(summary.Text))
	}
	m.locked(func() { m.scorer.AddOutput(tokens.Text(summary.Text)) })
	return summary, nil
}

// outcomeOf returns nil for a turn's prompt that the model is taken to answer. A failure that
// size had no part in comes again in its turn, and a refusal for size comes for a prompt that is
// no smaller. Another window stands for another model, of which the log knows nothing.
func (m *models) outcomeOf(plan *events.Planned, bytes int) error {
	step := m.step
	step.rerun = plan
	for i, a := range step.attempts {
		if a.failure == nil || a.repeated {
			continue
		}
		failure := turn.FailureOf(a.failure)
		if aboutSize(failure) || a.plan.Hash != plan.Hash && i == len(step.attempts)-1 {
			break
		}
		step.attempts[i].repeated = true
		return failure
	}
	for i, a := range slices.Backward(step.attempts) {
		if a.failure == nil || m.options.Window > 0 && a.plan.Budget != plan.Budget || continues(a.plan) != continues(plan) {
			continue
		}
		switch refusal := turn.FailureOf(a.failure); {
		case refusal.Kind == wire.KindForgotten:
			m.note("the provider has forgotten the thread, as it had in the log")
		case refusal.Kind == wire.KindTooLarge && bytes >= a.bytes,
			refusal.Kind == wire.KindOverflow && plan.Tokens.Total() >= a.plan.Tokens.Total() && plan.MaxOutput == a.plan.MaxOutput:
			m.note("the model refuses a prompt of %d tokens, as it refused one of %d in the log", plan.Tokens.Total(), a.plan.Tokens.Total())
		default:
			continue
		}
		step.attempts[i].repeated = true
		return turn.FailureOf(a.failure)
	}
	return nil
}

func aboutSize(f *wire.Failure) bool {
	return f.Kind == wire.KindForgotten || f.Kind == wire.KindTooLarge || f.Kind == wire.KindOverflow
}

// continues reports whether a prompt rests on a thread, whose refusal says nothing of one that does not.
func continues(plan *events.Planned) bool { return plan.Thread != nil && plan.Thread.Previous != "" }
