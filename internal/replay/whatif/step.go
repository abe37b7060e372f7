package whatif

import (
	"cmp"
	"context"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/replay"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// recordedStep is a step of the log, which is rerun once its outcome is known.
type recordedStep struct {
	request  turn.Recorded
	attempts []attempt
	// id and prompt are those of the last attempt.
	id     string
	prompt prompt
}

type attempt struct {
	plan    *events.Planned
	bytes   int
	failure *events.ModelFailed
}

func (f *follower) attempt(m replay.Moment, plan *events.Planned) error {
	if plan.Purpose != "" {
		return nil
	}
	if f.pending == nil {
		chat, err := requestOf(m.Session, plan)
		if err != nil {
			return err
		}
		f.pending, f.limits.Target = &recordedStep{request: turn.RecordedAt(m.Session, plan, chat)}, targetOf(m.Session, plan)
		if !f.windowIsGiven {
			f.limits.Window = f.limits.WindowOf(m.Session, plan, chat.MaxOutput)
		}
	}
	if plan.Degraded != "" {
		f.note("legacy made the recorded prompt: %s", plan.Degraded)
	}
	f.pending.attempts = append(f.pending.attempts, attempt{plan: plan, bytes: len(m.Body)})
	f.pending.id, f.pending.prompt = m.ID, promptOf(m.Session, plan, f.renamed)
	return nil
}

// endStep reruns the pending step, and gives it the recorded reply if there was one.
func (f *follower) endStep(ctx context.Context, reply *events.Replied) error {
	step := f.pending
	if f.pending = nil; step == nil {
		return nil
	}
	recorded := step.attempts[len(step.attempts)-1].plan.Tokens
	f.model = step.request.Chat.Model
	plan, err := f.redo(ctx, step, f.limits, reply != nil)
	if f.fixedTokens = recorded.System + recorded.Tools; err != nil || reply == nil {
		return err
	}
	// The model is taken to count the new prompt as it counted the old.
	scaled := *reply
	scaled.Usage.Input = int(int64(reply.Usage.Input) * int64(plan.Tokens.Total()) / int64(max(1, recorded.Total())))
	return f.record(&scaled)
}

// stepThrough makes a step of each reply in a turn that was committed whole, and
// returns the entries after the last.
func (f *follower) stepThrough(ctx context.Context, c events.Committed) (rest []engine.Entry, err error) {
	// Such turns caused no compaction, and one now would change the recorded prompts after them.
	limits := f.limits
	limits.Threshold.Off = limits.Threshold.Off || f.recording.hasPrompts
	model := cmp.Or(f.model, unnamedModel)
	chat := chat.API.Compose(model, "", 0, nil)
	start := 0
	for i, e := range c.Entries {
		if e.Role != engine.RoleAssistant || i == start || c.Idle {
			continue
		}
		stood, _ := transcript.Repair(f.recorded.Context[:len(f.recorded.Context)-len(c.Entries)+i], tokens.Message)
		step := &recordedStep{request: turn.Recorded{Chat: chat}, prompt: prompt{parts: partsOf(stood, f.renamed)}}
		step.prompt.parts = slices.Insert(step.prompt.parts, 0, requestPart(model, "", tokens.Text(string(chat.Fields))))
		if err = f.record(&events.Admitted{Entries: c.Entries[start:i], Heartbeat: c.Heartbeat}); err == nil {
			_, err = f.redo(ctx, step, limits, true)
		}
		if err == nil {
			err = f.record(&events.Replied{Entry: e})
		}
		if start = i + 1; err != nil {
			return nil, err
		}
	}
	return c.Entries[start:], nil
}

// redo takes the admitted step as far as its model call, and reports its row. Answered
// says that the recorded step got a reply.
func (f *follower) redo(ctx context.Context, step *recordedStep, limits turn.Limits, answered bool) (*events.Planned, error) {
	plan, refusal, err := f.prepare(ctx, step.request, limits, func(plan *events.Planned, bytes int) *wire.Failure {
		return f.refusalOf(step, plan, bytes)
	})
	if err != nil {
		return nil, err
	}
	if f.row.Step++; f.turnID != f.s.Turn.ID {
		f.row.Turn, f.row.Step, f.turnID = f.row.Turn+1, 1, f.s.Turn.ID
	}
	f.row = Row{Turn: f.row.Turn, Step: f.row.Step, Prompt: step.id, Recorded: step.prompt.after(f.before), Notes: f.notes}
	f.before, f.notes = step.prompt, nil
	if refusal != nil && (answered || plan == nil) {
		// The rerun goes on with the recorded reply, which needs a prompt to answer.
		f.row.Refused, plan = refusal.Error(), &events.Planned{}
		err = f.record(plan)
	} else {
		rerun := promptOf(f.s, plan, f.origins)
		f.row.Rerun, f.row.Budget, f.row.Hash = rerun.after(f.after), plan.Budget, plan.Hash
		f.row.Differences, f.after = compare(step.prompt, rerun), rerun
	}
	f.totals.add(f.row)
	return plan, cmp.Or(err, f.visit(f.row))
}

// refusalOf returns the model's recorded refusal of a prompt no larger than this one.
// Another window stands for another model, of which the log knows nothing.
func (f *follower) refusalOf(step *recordedStep, plan *events.Planned, bytes int) *wire.Failure {
	for _, a := range slices.Backward(step.attempts) {
		if a.failure == nil || f.windowIsGiven && a.plan.Budget != plan.Budget || continues(a.plan) != continues(plan) {
			continue
		}
		switch refusal := errorOf(a.failure); {
		case refusal.Kind == wire.KindForgotten:
			f.note("the provider has forgotten the thread, as it had in the log")
			return refusal
		case refusal.Kind == wire.KindTooLarge && bytes >= a.bytes,
			refusal.Kind == wire.KindOverflow && plan.Tokens.Total() >= a.plan.Tokens.Total() && plan.MaxOutput == a.plan.MaxOutput:
			f.note("the model refuses a prompt of %d tokens, as it refused one of %d in the log", plan.Tokens.Total(), a.plan.Tokens.Total())
			return refusal
		}
	}
	return nil
}

// continues reports whether a prompt rests on a thread, whose refusal says nothing of one that does not.
func continues(plan *events.Planned) bool { return plan.Thread != nil && plan.Thread.Previous != "" }

func errorOf(failure *events.ModelFailed) *wire.Failure {
	return &wire.Failure{
		Kind: wire.Kind(failure.Kind), Status: failure.Status, Message: failure.Message,
		Limit: failure.Window, PromptTokens: failure.PromptTokens,
	}
}
