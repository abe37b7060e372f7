package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// omissions are the parts of a history that a model may refuse, and would refuse at every
// later step too. Without returns a message that lacks them, and whether it had any.
var omissions = []struct {
	cause   wire.Cause
	without func(engine.Message) (engine.Message, bool)
}{
	{wire.CauseSignature, wire.Unsigned},
	{wire.CauseImage, withMarkers(isImage)},
	{wire.CauseAttachment, withMarkers(func(b engine.Block) bool { return isAttachment(b) && !isImage(b) })},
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

// omitMore takes note of a refusal, and reports whether the next prompt will be different.
func (st *Step) omitMore(s *projections.Session, cause wire.Cause) bool {
	r := &st.recovery
	_, before := st.omit(s, r.draft.copy())
	for range 2 {
		r.refusedParts = append(r.refusedParts, cause)
		if _, after := st.omit(s, r.draft.copy()); after > before {
			return true
		}
	}
	return false
}

// omit leaves out of a prompt what its model has refused, and counts the changes. The user's own
// attachments stay, since the request is about them. A tool's newest stay until a second refusal.
//
// A refusal in this step costs every such part. Later steps omit only from the messages that
// the log has in that form, so new reasoning and images are sent, and the cache stays warm.
func (st *Step) omit(s *projections.Session, d draft) (_ draft, changes int) {
	for _, o := range omissions {
		refusals := len(slices.DeleteFunc(slices.Clone(st.recovery.refusedParts), func(c wire.Cause) bool { return c != o.cause }))
		if refusals == 0 && !omissionHelped(s, st.req.Chat.Model, o.cause) {
			continue
		}
		messages, newest := slices.Concat(d.history, d.turn), -1
		for i, e := range d.turn {
			if _, has := o.without(e.Message); has && e.Role == engine.RoleToolResult && refusals == 1 {
				newest = len(d.history) + i
			}
		}
		for i, e := range messages {
			m, had := o.without(e.Message)
			if !had || i == newest || i >= len(d.history) && st.isUsersOwn(d.turn, i-len(d.history)) {
				continue
			}
			if literal := s.Literal(messageHash(m)); literal != nil {
				messages[i] = engine.Entry{Message: m, Tokens: literal.Tokens}
			} else if refusals > 0 {
				messages[i] = tokens.Entry(m)
			} else {
				continue
			}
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
