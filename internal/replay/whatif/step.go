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
	"github.com/turnpipe/turnpipe/internal/replay/measure"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/projections"
)

// recordedStep is a step of the log, which is rerun once its outcome is known.
type recordedStep struct {
	request  turn.Recorded
	attempts []attempt
	// id and prompt are those of the last attempt.
	id     string
	prompt prompt
	// everything is as in [measure.Step]. It is nil if the log has no prompt.
	everything []engine.Entry
	// rerun is the plan of the rerun's last prompt.
	rerun *events.Planned
}

type attempt struct {
	plan *events.Planned
	// bytes is the size of a body that was refused as too large.
	bytes   int
	failure *events.ModelFailed
	// repeated says that the rerun has had the failure.
	repeated bool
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
		f.pending = &recordedStep{request: turn.RecordedAt(m.Session, plan, chat)}
		f.model = chat.Model
		if logged, isLogged := turn.LimitsOf(m.Session, plan); isLogged {
			f.limits = logged
		} else {
			f.limits.Target, f.limits.Window = targetOf(m.Session, plan), f.adjusted(f.limits).WindowOf(m.Session, plan, chat.MaxOutput)
		}
	}
	if plan.Degraded != "" {
		f.note("legacy made the recorded prompt: %s", plan.Degraded)
	}
	f.pending.attempts = append(f.pending.attempts, attempt{plan: plan})
	f.pending.everything = everythingAt(m.Session, plan)
	f.pending.id, f.pending.prompt = m.ID, promptOf(m.Session, plan, f.renamed)
	return nil
}

// fail takes the failure of the latest attempt, whose prompt is still the session's last.
func (step *recordedStep) fail(s *projections.Session, failure *events.ModelFailed) (err error) {
	a := &step.attempts[len(step.attempts)-1]
	if a.failure = failure; turn.FailureOf(failure).Kind == wire.KindTooLarge {
		var body []byte
		body, err = turn.Reproduce(s, a.plan)
		a.bytes = len(body)
	}
	return err
}

// endStep reruns the pending step, and gives it the recorded reply if there was one.
func (f *follower) endStep(ctx context.Context, reply *events.Replied) error {
	step := f.pending
	f.pending = nil
	if step == nil {
		return nil
	}
	recorded := step.attempts[len(step.attempts)-1].plan.Tokens
	plan, err := f.redo(ctx, step, reply != nil)
	if err != nil || reply == nil {
		return err
	}
	f.measure(step, reply.Entry.Message)
	// The model is taken to count the new prompt as it counted the old.
	scaled := *reply
	scaled.Usage.Input = int(int64(reply.Usage.Input) * int64(plan.Tokens.Total()) / int64(max(1, recorded.Total())))
	if scaled.Thread == "" { // format 1 has it only in the response
		turn.NoteThread(&scaled, plan, chat.ReplyOf(reply.Entry.Message, reply.Response))
	}
	return f.record(ctx, &scaled)
}

// measure takes a step that has just been rerun.
func (f *follower) measure(step *recordedStep, reply engine.Message) {
	recorded := measure.Step{Prompt: step.prompt.measured(), Everything: step.everything, Reply: reply}
	rerun := measure.Step{Everything: step.everything, Reply: reply}
	if f.row.Refused == "" {
		rerun.Prompt = f.after.measured()
	}
	f.locked(func() {
		f.recordedScorer.Add(recorded)
		f.scorer.Add(rerun)
	})
}

// stepThrough makes a step of each reply in a turn that was committed whole, and
// returns the entries after the last.
func (f *follower) stepThrough(ctx context.Context, c events.Committed) (rest []engine.Entry, err error) {
	model := cmp.Or(f.model, unnamedModel)
	chat := chat.API.Compose(model, "", 0, nil)
	if !f.recording.hasPrompts { // otherwise these steps only lead up to the recorded prompts
		chat.Tools = f.recording.tools
	}
	start := 0
	for i, e := range c.Entries {
		if e.Role != engine.RoleAssistant || i == start || c.Idle {
			continue
		}
		// Such turns caused no compaction, and one now would change the recorded prompts after them.
		stood, _ := transcript.Repair(f.recorded.Context[:len(f.recorded.Context)-len(c.Entries)+i], tokens.Message)
		step := &recordedStep{request: turn.Recorded{Chat: chat, NeverCompact: f.recording.hasPrompts}, prompt: prompt{parts: partsOf(stood, f.renamed)}}
		step.prompt.parts = slices.Insert(step.prompt.parts, 0, requestPart(model, "", tokens.Text(string(chat.Fields))))
		if err = f.record(ctx, &events.Admitted{Holder: holder, Entries: c.Entries[start:i], Heartbeat: c.Heartbeat}); err == nil {
			_, err = f.redo(ctx, step, true)
		}
		if err == nil {
			err = f.record(ctx, &events.Replied{Entry: e})
		}
		if err != nil {
			return nil, err
		}
		start = i + 1
	}
	return c.Entries[start:], nil
}

// redo takes the admitted step as far as its model call, and reports its row. Answered
// says that the recorded step got a reply.
func (f *follower) redo(ctx context.Context, step *recordedStep, answered bool) (*events.Planned, error) {
	f.step = step
	if err := f.finish(f.host.Deliver(ctx, f.name, f.model)); err != nil {
		return nil, err
	}
	refusal := f.host.Redo(ctx, f.name, step.request)
	err := f.finish(nil)
	if err != nil {
		return nil, err
	}
	plan := step.rerun
	if step.everything == nil && plan != nil && plan.Tools != "" { // the declared tools count on both sides
		step.prompt.parts[0] = clientsRequest(f.state, plan)
	}
	f.row.Step++
	if f.turnID != f.state.Turn.ID {
		f.row.Turn, f.row.Step, f.turnID = f.row.Turn+1, 1, f.state.Turn.ID
	}
	f.row = Row{Turn: f.row.Turn, Step: f.row.Step, Prompt: step.id, Recorded: step.prompt.after(f.before), Notes: f.notes}
	f.before, f.notes = step.prompt, nil
	if refusal != nil && (answered || plan == nil) {
		// The rerun goes on with the recorded reply, which needs a prompt to answer.
		f.row.Refused, plan = refusal.Error(), &events.Planned{}
		err = f.record(ctx, plan)
	} else {
		rerun := promptOf(f.state, plan, f.origins)
		f.row.Rerun, f.row.Budget, f.row.Hash = rerun.after(f.after), plan.Budget, plan.Hash
		f.row.Differences, f.after = compare(step.prompt, rerun), rerun
	}
	if f.log != nil && err == nil {
		f.row.rerunPrompt = f.state.TurnPrompt(f.state.Version).ID
		f.log.rows = append(f.log.rows, f.row)
	}
	f.totals.add(f.row)
	return plan, cmp.Or(err, f.visit(f.row))
}
