package turn

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// recovery is what a step remembers of its prompts that were refused.
type recovery struct {
	retries
	// attempts counts the calls after a prompt that was too big.
	attempts int
	// draft is the last prompt, and resending the refusal of it that [Step.resend] has to answer.
	draft     draft
	resending *wire.Failure
	// ceiling, if set, caps the budget in the host's tokens.
	ceiling int
	// sentOutput is the cap on the reply that went with the last prompt.
	sentTokens, sentBytes, sentOutput int
	// refusal is the provider's last for size, and overflowed says that it awaits its compaction.
	refusal                  *wire.Failure
	overflowed, refusedBytes bool
	refusedParts             refusedParts
	refusedFields            wire.Refusals
	// oldBlocks is from [Step.oldBlocks], once that has been asked.
	oldBlocks map[engine.Block]bool
}

// send notes a prompt's size. It refuses one that is no smaller than the last
// that was refused, since asking again could not help.
func (r *recovery) send(tokens, bytes, output int) error {
	if r.resending == nil && r.refusal != nil && r.refusal.Kind == wire.KindOverflow && tokens >= r.sentTokens && output >= r.sentOutput {
		return r.giveUp("it cannot be made smaller")
	}
	r.sentTokens, r.sentBytes, r.sentOutput, r.resending = tokens, bytes, output, nil
	return nil
}

func (r *recovery) giveUp(why string) error {
	code := CodeOverflow
	if r.refusal.Kind == wire.KindTooLarge {
		code = CodeTooLarge
	}
	return Refuse(code, "messages", "the model refused a prompt of about %d tokens and %d bytes, and %s. The history is intact. The model said: %s",
		r.sentTokens, r.sentBytes, why, r.refusal.Message)
}

// ModelFailed takes a failed model call. Relayed says that the client has seen
// part of its stream, after which no other reply can be given.
func (st *Step) ModelFailed(s *projections.Session, failure *wire.Failure, relayed bool) Output {
	r, failed := &st.recovery, failureEvent("", failure)
	if failure.PromptAtLeast && failure.PromptTokens <= ScaleOf(s, st.req.Chat.Model).ToModel(r.sentTokens) {
		failed.PromptTokens = 0 // the session would take it for the model's count
	}
	logged := []events.Event{st.env.Event(failed)}
	remedy, wait := r.next(failure, relayed, st.limits.MaxWait)
	switch {
	case (remedy == restartThread || remedy == shrinkPrompt) && lostThread(s, failure):
		return Output{Events: logged, Next: Resume{}}
	case remedy == shrinkPrompt:
		return st.tooBig(s, logged, failure)
	case remedy == lowerCap:
		st.limits.learnWindow(failure, &st.Report.Lesson)
	case remedy == adaptField && st.limits.Adapt(failure, &r.refusedFields):
	case remedy == repeat, remedy == omitRefused && st.omitMore(s, failure.Cause):
	default:
		return st.failAfter(s, logged, failure)
	}
	r.resending = failure
	return Output{Events: logged, Next: Resume{After: wait}}
}

func (st *Step) tooBig(s *projections.Session, logged []events.Event, failure *wire.Failure) Output {
	r := &st.recovery
	r.refusal = failure
	r.attempts++
	if r.attempts > maxAttempts {
		return st.failAfter(s, logged, r.giveUp("three larger ones before it"))
	}
	if failure.Kind == wire.KindTooLarge {
		st.limits.MaxBytes, r.refusedBytes = r.sentBytes/2, true
	} else {
		r.overflowed, st.compaction = true, nil
		st.limits.learnWindow(failure, &st.Report.Lesson)
	}
	return Output{Events: logged, Next: Resume{}}
}

func (st *Step) failAfter(s *projections.Session, logged []events.Event, err error) Output {
	out := st.Fail(s, err)
	out.Events = append(logged, out.Events...)
	return out
}

// lowerCeiling makes sure that the next prompt is smaller. The figures in the
// provider's error are tried first; failing those, each guess is bolder. It
// reports false if they show that the prompt fits, and the cap on the reply did not.
func (st *Step) lowerCeiling(s *projections.Session) bool {
	r, fixed := &st.recovery, st.budget.fixed
	r.overflowed = false
	scale := ScaleOf(s, st.req.Chat.Model)
	limit := newBudget(st.limits, scale, st.req.Chat.MaxOutput, fixed, 0, r.ceiling).total
	// Lower bounds would only bring the cap down a little at each try.
	creeping := r.attempts > 1 && r.refusal.PromptAtLeast
	switch output := st.limits.outputCap(st.req.Chat.MaxOutput, scale.ToModel(r.sentTokens)); {
	case limit >= r.sentTokens && 0 < output && output < r.sentOutput && !creeping:
		return false
	case r.attempts > 1:
		r.ceiling = fixed + (min(limit, r.sentTokens)-fixed)/3
	case limit >= r.sentTokens:
		r.ceiling = fixed + (r.sentTokens-fixed)*2/3
	}
	return true
}

// worthATry is true of a body that is smaller than the one refused, and that is
// mostly an image which has to stay: the limit that it breaks is only a guess.
func (r *recovery) worthATry(bytes, imageBytes int) bool {
	return r.refusedBytes && bytes < r.sentBytes && imageBytes > bytes/2
}

// tooManyBytes handles a body that is too large with no image left to drop, by
// taking the token budget down in proportion.
func (st *Step) tooManyBytes(s *projections.Session, tokens, textBytes, imageBytes int) Output {
	r, fixed, room := &st.recovery, st.budget.fixed, st.limits.MaxBytes-imageBytes
	r.attempts, r.resending = r.attempts+1, nil
	switch stuck := room <= 0 || r.attempts > 2*maxAttempts; {
	case stuck && r.refusedBytes:
		return st.Fail(s, r.giveUp("it cannot be made small enough"))
	case stuck:
		return st.Fail(s, Refuse(CodeTooLarge, "messages",
			"the prompt needs %d bytes, %d of them for its newest attachments, and the limit is %d (max-prompt-bytes)",
			textBytes+imageBytes, imageBytes, st.limits.MaxBytes))
	}
	r.ceiling = fixed + int(int64(tokens-fixed)*int64(room)/int64(textBytes)*3/4)
	return Output{Next: Resume{}}
}
