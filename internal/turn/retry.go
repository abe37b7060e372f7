package turn

import (
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// maxRetries bounds how often a model is asked again for one reply, whatever its reasons.
	maxRetries = 5
	// maxAttempts is how often a refusal is answered with a smaller prompt, and how often with
	// a lower cap. A reply is progress, so a turn's next step gets as many again.
	maxAttempts = 3
	maxWaits    = 3
	firstWait   = 250 * time.Millisecond
	// firstCacheWait doubles at each try, since a cache is freed only when other replies end.
	firstCacheWait = time.Second
	// minOutputCap is the lowest cap on a reply that a refusal can lead to.
	minOutputCap = 256
)

// remedy is what may get a reply after a failure.
type remedy int

const (
	giveUp remedy = iota
	repeat
	shrinkPrompt
	lowerCap
	omitRefused
	adaptField
	restartThread
)

// retries is the one policy for asking a model again, in a step or beside one. Its zero value is ready.
type retries struct {
	calls, lowered, waits int
	waited                time.Duration
}

// next judges a failure, and says how long to wait before a repeat. Relayed says that the client has
// seen part of a stream, after which no other reply can be given.
func (r *retries) next(failure *wire.Failure, relayed bool, maxWait time.Duration) (remedy, time.Duration) {
	r.calls++
	switch {
	case relayed, r.calls > maxRetries:
		return giveUp, 0
	case failure.Kind == wire.KindForgotten:
		return restartThread, 0
	case failure.Kind == wire.KindOverflow, failure.Kind == wire.KindTooLarge:
		return shrinkPrompt, 0
	case omissionIndex(failure.Cause) >= 0:
		return omitRefused, 0
	case failure.Cause == wire.CauseField:
		return adaptField, 0
	case failure.Cause == wire.CauseCacheFull && maxWait > 0:
		return repeat, firstCacheWait << (r.calls - 1)
	case failure.Cause == wire.CauseOutputCap, failure.Cause == wire.CauseCeiling:
		r.lowered++
		if r.lowered > maxAttempts {
			return giveUp, 0
		}
		return lowerCap, 0
	}
	wait := failure.Wait
	// An upstream that has once named too short a wait is not believed again.
	if wait == 0 || r.waits > 0 {
		wait = max(wait, firstWait<<r.waits)
	}
	if !failure.Cause.Passing() || r.waits == maxWaits || r.waited+wait > maxWait {
		return giveUp, 0
	}
	r.waits++
	r.waited += wait
	return repeat, wait
}

// learnWindow takes the window that a refusal names, and reports whether that is smaller.
func (l *Limits) learnWindow(failure *wire.Failure, lesson *Lesson) bool {
	if failure.Limit <= 0 || failure.Limit >= l.Window {
		return false
	}
	l.Window, lesson.Window = failure.Limit, failure.Limit
	return true
}

// Adapt takes the field that a refusal names, adds it to met, and reports whether that is news.
func (l *Limits) Adapt(failure *wire.Failure, met *wire.Refusals) bool {
	before := *met
	l.Refused, *met = l.Refused.With(failure.Field), before.With(failure.Field)
	return *met != before && len(met.Names()) <= maxRetries
}

// lowerOutputCap takes the cap that a refusal names, or else guesses one for this request. Asked is
// the caller's cap and sent the refused one, each 0 for none. It reports whether a lower one is left.
func (l *Limits) lowerOutputCap(failure *wire.Failure, lesson *Lesson, asked, sent, promptTokens int) bool {
	l.NeedsOutputCap = l.NeedsOutputCap || sent == 0
	if failure.Allowed >= minOutputCap && (sent == 0 || failure.Allowed < sent) {
		l.MaxOutput = failure.Allowed
		lesson.MaxOutput, lesson.NeedsOutputCap = l.MaxOutput, l.NeedsOutputCap
	}
	if next := l.outputCap(asked, promptTokens); sent == 0 || 0 < next && next < sent {
		return true
	}
	l.MaxOutput = min(sent/2, defaultOutputCap)
	return l.MaxOutput >= minOutputCap
}

// failureEvent describes a failed call for the log.
func failureEvent(prompt string, failure *wire.Failure) *events.ModelFailed {
	return &events.ModelFailed{
		Prompt: prompt, Kind: string(failure.Kind), Cause: string(failure.Cause), Status: failure.Status, Message: brief(failure.Message),
		Window: failure.Limit, PromptTokens: failure.PromptTokens, PromptAtLeast: failure.PromptAtLeast,
		Field: string(failure.Field), Allowed: failure.Allowed, Requested: failure.Requested, RequestID: failure.RequestID,
	}
}

// FailureOf undoes failureEvent, for a rerun of a log.
func FailureOf(d *events.ModelFailed) *wire.Failure {
	return &wire.Failure{
		Kind: wire.Kind(d.Kind), Cause: wire.Cause(d.Cause), Status: d.Status, Message: d.Message, RequestID: d.RequestID,
		Limit: d.Window, PromptTokens: d.PromptTokens, PromptAtLeast: d.PromptAtLeast, Allowed: d.Allowed, Field: wire.Refusals(d.Field), Requested: d.Requested,
	}
}
