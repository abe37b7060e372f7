package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// omissions are the parts of a history that a model may refuse, and would refuse at every
// later step too. Without returns a message that lacks them, and whether it had any.
var omissions = [...]omission{
	{wire.CauseReasoning, withoutReasoning},
	{wire.CauseSignature, wire.Unsigned},
	{wire.CauseImage, withMarkers(isImage)},
	{wire.CauseAttachment, withMarkers(func(b engine.Block) bool { return isAttachment(b) && !isImage(b) })},
}

type omission struct {
	cause   wire.Cause
	without func(engine.Message) (engine.Message, bool)
}

func omissionIndex(cause wire.Cause) int {
	return slices.IndexFunc(omissions[:], func(o omission) bool { return o.cause == cause })
}

func withoutReasoning(m engine.Message) (engine.Message, bool) {
	bare, signed := wire.Unsigned(m)
	bare.Content = slices.DeleteFunc(slices.Clone(bare.Content), func(b engine.Block) bool { return b.Type == engine.BlockThinking })
	if len(bare.Content) == 0 {
		return m, false
	}
	return bare, signed || len(bare.Content) < len(m.Content)
}

func withMarkers(refused func(engine.Block) bool) func(engine.Message) (engine.Message, bool) {
	return func(m engine.Message) (engine.Message, bool) {
		if isReply(m) || !slices.ContainsFunc(m.Content, refused) {
			return m, false
		}
		m.Content = slices.Clone(m.Content)
		for i, b := range m.Content {
			if refused(b) {
				m.Content[i] = markerFor(b)
			}
		}
		return m, true
	}
}

// reach is how much of what a model has refused is left out. Each refusal takes it further.
type reach int

const (
	// omitKnown is for the messages that the log has in that form, and that the model has not
	// just taken whole. So after the step that met a refusal, new signatures and images are sent, and the cache stays warm.
	omitKnown reach = iota
	// omitUnanswered is also for the turn's user messages, which no answered prompt may have had.
	omitUnanswered
	// omitOlder is for all but a tool's newest, which the model has asked to see.
	omitOlder
	omitAll
)

// refusedParts has the reach for each of the [omissions], in one step or side call.
type refusedParts [len(omissions)]reach

func (r refusedParts) with(cause wire.Cause, to reach) refusedParts {
	r[omissionIndex(cause)] = to
	return r
}

// omitMore takes note of a refusal, and reports whether the next prompt will be different.
func (st *Step) omitMore(s *projections.Session, cause wire.Cause) bool {
	r := &st.recovery
	changes := func() int {
		_, count := r.refusedParts.omit(s, st.req.Chat.Model, r.draft.copy(), st.isUsersOwn)
		return count
	}
	before := changes()
	for next := r.refusedParts[omissionIndex(cause)] + 1; next <= omitAll; next++ {
		if r.refusedParts = r.refusedParts.with(cause, next); changes() > before {
			return true
		}
	}
	return false
}

// omit leaves out of a prompt what its model has refused, and counts the changes. The turn's
// messages of which own is true stay, since the request is about them.
func (r refusedParts) omit(s *projections.Session, model string, d draft, own func(engine.Message) bool) (_ draft, changes int) {
	for kind, o := range omissions {
		far := r[kind]
		if far == omitKnown && !omissionHelped(s, model, o.cause) {
			continue
		}
		if o.cause == wire.CauseReasoning { // it is the field that is refused, whatever it holds
			far = omitAll
		}
		taken := map[string]bool{}
		for _, e := range s.LastAnswered {
			taken[e.ID] = e.ID != ""
		}
		messages, newest := slices.Concat(d.history, d.turn), -1
		for i, e := range d.turn {
			if _, has := o.without(e.Message); has && e.Role == engine.RoleToolResult && far == omitOlder {
				newest = len(d.history) + i
			}
		}
		for i, e := range messages {
			m, had := o.without(e.Message)
			inTurn := i >= len(d.history)
			if !had || i == newest || inTurn && own(e.Message) {
				continue
			}
			reached := far >= omitOlder || far == omitUnanswered && inTurn && isUser(m)
			if !reached && (taken[e.ID] || s.Literal(messageHash(&engine.Entry{Message: m})) == nil) {
				continue
			}
			messages[i] = countedOnce(s, m)
			changes++
			d.plan.ImagesDropped += attachmentsIn(e.Message) - attachmentsIn(m)
		}
		d.history, d.turn = slices.Clip(messages[:len(d.history)]), messages[len(d.history):]
	}
	return d, changes
}

// omissionHelped reports whether the model has refused a prompt for that cause, and then
// answered the same turn's next.
func omissionHelped(s *projections.Session, model string, cause wire.Cause) bool {
	for i := 1; i < len(s.Prompts); i++ {
		refused, next := &s.Prompts[i-1], &s.Prompts[i]
		if refused.Failure != nil && refused.Failure.Cause == string(cause) && next.Replied && next.Turn == refused.Turn &&
			refused.Plan.Model == model && next.Plan.Model == model {
			return true
		}
	}
	return false
}
