package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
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
	{wire.CauseImage, withoutImages},
}

func isImage(b engine.Block) bool { return b.Type == engine.BlockImage }

func withoutImages(m engine.Message) (engine.Message, bool) {
	if !slices.ContainsFunc(m.Content, isImage) {
		return m, false
	}
	m.Content = slices.Clone(m.Content)
	for i, b := range m.Content {
		if isImage(b) {
			m.Content[i] = engine.Text(transcript.ImageMarker)
		}
	}
	return m, true
}

// omitMore takes note of a refusal, and reports whether the next prompt will be different.
func (st *Step) omitMore(s *projections.Session, cause wire.Cause) bool {
	r := &st.recovery
	_, before := st.omit(s, r.draft.copy())
	r.refusedParts = append(r.refusedParts, cause)
	_, after := st.omit(s, r.draft.copy())
	return after > before
}

// omit leaves out of a prompt what its model has refused, and counts the changes. The turn's
// newest images stay, since the request is about them.
//
// A refusal in this step costs every such part. Later steps omit only from the messages that
// the log has in that form, so new reasoning and images are sent, and the cache stays warm.
func (st *Step) omit(s *projections.Session, d draft) (_ draft, changes int) {
	for _, o := range omissions {
		now := slices.Contains(st.recovery.refusedParts, o.cause)
		if !now && !omissionHelped(s, st.req.Chat.Model, o.cause) {
			continue
		}
		messages, spared := slices.Concat(d.history, d.turn), -1
		for i := len(d.history); i < len(messages) && o.cause == wire.CauseImage; i++ {
			if slices.ContainsFunc(messages[i].Content, isImage) {
				spared = i
			}
		}
		for i, e := range messages {
			m, had := o.without(e.Message)
			if !had || i == spared {
				continue
			}
			if literal := s.Literal(messageHash(m)); literal != nil {
				messages[i] = engine.Entry{Message: m, Tokens: literal.Tokens}
			} else if now {
				messages[i] = tokens.Entry(m)
			} else {
				continue
			}
			changes++
			d.plan.ImagesDropped += imagesIn(e.Message) - imagesIn(m)
		}
		d.history, d.turn = slices.Clip(messages[:len(d.history)]), messages[len(d.history):]
	}
	return d, changes
}

func imagesIn(m engine.Message) (count int) {
	for _, b := range m.Content {
		if isImage(b) {
			count++
		}
	}
	return count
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
