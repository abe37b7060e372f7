package whatif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/legacy"
)

// unnamedModel is what a gateway asks for when nothing names a model.
const unnamedModel = "default"

// maxPlaceholderTokens is half of the longest summary that is ever asked for.
const maxPlaceholderTokens = 2000

var errNoAnswer = errors.New("no recorded answer fits")

// request is a call that is no step of a turn. Its body depends on where it goes.
type request struct {
	model string
	body  func(turn.Limits) []byte
}

// asker answers a request. The error is the provider's, or [errNoAnswer].
type asker func(context.Context, request) (engine.Completion, error)

func (h *host) summaryModel() string { return cmp.Or(h.recording.summaryModel, h.model, unnamedModel) }

// askLog gives the answers to one request in the order they came, and then the last again.
func (h *host) askLog(_ context.Context, r request) (engine.Completion, error) {
	limits := h.limits
	limits.Target = h.recording.targets[r.model]
	hash := events.Hash(r.body(limits))
	answers := h.recording.answers[hash]
	if len(answers) == 0 {
		return engine.Completion{}, errNoAnswer
	}
	a := answers[min(h.asked[hash], len(answers)-1)]
	switch h.asked[hash]++; {
	case a.failure != nil:
		return engine.Completion{}, errorOf(a.failure)
	case a.useless != "":
		return engine.Completion{}, errors.New(a.useless)
	}
	return engine.Completion{Text: a.text, StopReason: "stop", Usage: engine.Usage{InputTokens: a.usage.Input, OutputTokens: a.usage.Output}}, nil
}

// askAnywhere goes to the upstream, if there is one, for what the log cannot answer.
func (h *host) askAnywhere(ctx context.Context, r request) (engine.Completion, error) {
	if answer, err := h.askLog(ctx, r); !errors.Is(err, errNoAnswer) || h.upstream == nil {
		return answer, err
	}
	h.totals.ModelCalls++
	h.note("no recorded answer fits, so %s was asked", h.upstream.Name())
	reply, err := h.upstream.Complete(ctx, backend.Request{Body: r.body(turn.Limits{})})
	if err != nil {
		h.note("the upstream failed: %v", err)
		return engine.Completion{}, err
	}
	message, _, err := chat.SplitResponse(reply.Completion)
	usage := engine.Usage{InputTokens: reply.PromptTokens, OutputTokens: reply.CompletionTokens}
	return engine.Completion{Text: message.Text(), StopReason: reply.FinishReason, Usage: usage}, err
}

// complete serves a model call of the engine's own.
func (h *host) complete(ctx context.Context, req engine.CompleteRequest) (engine.Completion, error) {
	req.Model = cmp.Or(req.Model, h.summaryModel())
	aside, err := turn.NewEngineCall(h.env, h.engine.Info().ID, turn.Limits{}, req)
	if err != nil {
		return engine.Completion{}, err
	}
	body, _, _ := aside.Plan(h.s)
	answer, err := h.askAnywhere(ctx, request{req.Model, func(l turn.Limits) []byte {
		aside, _ := turn.NewEngineCall(h.env, h.engine.Info().ID, l, req) // it has been checked
		body, _, _ := aside.Plan(h.s)
		return body
	}})
	if errors.Is(err, errNoAnswer) {
		h.totals.Placeholders++
		h.note("no recorded answer fits the engine's model call, so it got a placeholder")
		answer, err = engine.Completion{Text: placeholder(body, cmp.Or(req.MaxTokens/2, maxPlaceholderTokens)), StopReason: "stop"}, nil
	}
	if answer.Model = req.Model; err != nil {
		err = fmt.Errorf("%w: %w", engine.ErrModelFailed, err)
	}
	return answer, err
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
func (h *host) summarise(ctx context.Context, params engine.CompactParams) (engine.CompactResult, error) {
	job, basis := turn.SummaryJob(h.s, legacy.Job{
		Budget: cmp.Or(max(0, params.TokenBudget), h.historyBudget()), KeepRecent: h.limits.KeepRecent,
		Force: params.Force, Focus: params.CustomInstructions,
	})
	summary, madeUp, err := h.runSummariser(ctx, job, h.askLog)
	if madeUp && err == nil {
		switch recorded, fits := h.recording.summaries[h.origins.of(job.Entries[summary.Covers-1].ID)]; {
		case fits:
			summary.Text = recorded
			h.note("a recorded summary of the same entries is used")
		case h.upstream != nil:
			summary, _, err = h.runSummariser(ctx, job, h.askAnywhere)
		default:
			h.totals.Placeholders++
			h.note("no recorded summary fits, so a placeholder of %d tokens stands in", tokens.Text(summary.Text))
		}
	}
	if err != nil {
		return engine.CompactResult{OK: errors.Is(err, legacy.ErrNothingToDo), Reason: err.Error()}, context.Cause(ctx)
	}
	event, described, err := basis.Record(h.s, h.env, h.engine.Info().ID, summary)
	if err != nil {
		return engine.CompactResult{}, err
	}
	return engine.CompactResult{OK: true, Compacted: true, Result: described}, h.write(event)
}

func (h *host) runSummariser(ctx context.Context, job legacy.Job, ask asker) (summary legacy.Summary, madeUp bool, err error) {
	model := h.summaryModel()
	summariser := legacy.Summariser{Window: turn.ScaleOf(h.s, model).ForOtherText().ToHost(h.limits.Window)}
	summariser.Ask = func(ctx context.Context, q legacy.Question) (string, error) {
		answer, err := ask(ctx, request{model, func(l turn.Limits) []byte {
			body, _, _ := turn.NewSummaryCall(h.env, h.engine.Info().ID, model, l, q).Plan(h.s)
			return body
		}})
		switch failure, failed := errors.AsType[*wire.Failure](err); {
		case errors.Is(err, errNoAnswer):
			madeUp = true
			return placeholder([]byte(q.Text()), job.Budget/8), nil
		case failed && (failure.Kind == wire.KindOverflow || failure.Kind == wire.KindTooLarge):
			return "", fmt.Errorf("%w: %w", legacy.ErrOverflow, err)
		case answer.StopReason == "length" || answer.StopReason == "content_filter":
			return "", fmt.Errorf("the summary model's reply was cut off (%s)", answer.StopReason)
		}
		return answer.Text, err
	}
	summary, err = summariser.Summarise(ctx, job)
	return summary, madeUp, err
}
