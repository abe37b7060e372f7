package turn

import (
	"slices"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// sideCall is a request of [RouteSide].
type sideCall struct {
	req    Request
	extras extras
	// refused is what the model has refused of this call. Sent is the latest prompt's, before the last user message.
	refused refusedParts
	sent    []engine.Entry
}

// NewSideCall returns a call that gives the model the request as it was sent. If that is too large,
// because the client counts on the gateway to compact, the model gets the session's summary for what
// that covers, and then less of the rest.
func NewSideCall(env Env, req Request, l Limits) *Aside {
	a := newAside(env, req.Chat, l)
	a.side, a.Report.Side = &sideCall{req: req.Read()}, true
	a.draft = a.side.draft
	return a
}

func (c *sideCall) draft(w *writer, l Limits, prompt *wire.Prompt, plan *events.Planned) error {
	s, chat, form := w.s, c.req.Chat, forms{asSent: l.Target.renderer().IsTransparent(c.req.Chat.API)}
	messages, size := c.entries(s, form), measure(s, nil, chat)
	instructions, prefill := c.extras.tokens()
	fixed := size.fixed() + instructions + prefill
	messages, plan.Repaired = transcript.Repair(messages, tokens.Message)
	start := lastUser(messages)
	d, omitted := c.refused.omit(s, chat.Model, draft{history: messages[:start], turn: messages[start:], plan: plan}, isUser)
	if c.sent = d.history; omitted > 0 {
		messages, prompt.EditedFrom = slices.Concat(d.history, d.turn), 1
	}
	if scale := ScaleOf(s, chat.Model).ForOtherText(); fixed+engine.TotalTokens(messages) > scale.ToHost(l.fullWindow()) {
		plan.Budget, plan.Unfitted = scale.ToHost(l.PromptLimit(chat.MaxOutput)), fixed+engine.TotalTokens(messages)
		if plan.Budget-fixed < minEngineTokens {
			return size.leavesNoRoom(l)
		}
		messages, plan.Trimmed = fitSide(s, messages, plan.Budget-fixed)
		prompt.EditedFrom = 1
		if needed, room := engine.TotalTokens(messages), scale.ToHost(l.fullWindow())-fixed; needed > room {
			return turnTooLong(needed, (&openTurn{shown: pointers(messages)}).usersSize(), room, l)
		}
	}
	prompt.Messages, prompt.Prefill = c.extras.weave(pointers(messages)), c.extras.prefill != nil
	plan.Purpose, plan.AsSent = events.PurposeSide, form.asSent
	plan.Tokens = events.Breakdown{System: size.system + instructions, Tools: size.fields + size.tools, History: engine.TotalTokens(messages) + prefill}
	plan.Parts = w.parts(prompt.Messages, s.SidePrompt(hashOrNone(chat.System)), form, nil)
	return nil
}

// omitMore takes note of a refusal, and reports whether the next prompt will be different.
func (c *sideCall) omitMore(cause wire.Cause) bool {
	c.refused = c.refused.with(cause, omitAll)
	return slices.ContainsFunc(c.sent, func(e engine.Entry) bool {
		_, has := omissions[omissionIndex(cause)].without(e.Message)
		return has
	})
}

// lastUser returns the index of the last user message, or 0.
func lastUser(messages []engine.Entry) int {
	for i, e := range slices.Backward(messages) {
		if isUser(e.Message) {
			return i
		}
	}
	return 0
}

// entries gives each message that the session knows its entry's id, so that it is not stored again.
func (c *sideCall) entries(s *projections.Session, form forms) []engine.Entry {
	h, a := c.req.history, c.req.align(s)
	entries, ids := make([]engine.Entry, len(h.messages)), make([]string, len(h.messages))
	for i, m := range h.messages {
		var known *projections.Node
		if a != nil && i < len(a.partners) && a.partners[i] != unpaired {
			known = a.items[a.partners[i]]
			m = h.api.Echoed(m, known.Message)
		}
		// An entry that the client got in another form has calls to an engine's tools, or lacks the words of hidden rounds.
		if known != nil && (isSpelledAs(m, form.of(known)) || !form.asSent && h.ids[i].Identity == known.SentAs && known.ForClient == nil) {
			entries[i] = *form.of(known)
		} else {
			entries[i] = countedOnce(s, m)
			entries[i].ID = placeholderID(known, i)
		}
		entries[i].Pinned, ids[i] = false, entries[i].ID
	}
	c.extras = extrasOf(s, h, ids)
	return entries
}

func isSpelledAs(m engine.Message, e *engine.Entry) bool {
	m.Timestamp = e.Timestamp
	return m.Equal(e.Message)
}

// placeholderID gives a message an id by which its place is known. The plan has it as a literal
// all the same, since no entry with that id has its form.
func placeholderID(known *projections.Node, index int) string {
	if known != nil {
		return known.ID
	}
	return "#" + strconv.Itoa(index)
}

func fitSide(s *projections.Session, messages []engine.Entry, room int) (fitted []engine.Entry, trimmed int) {
	if summary, _ := s.Unsummarised(); summary != nil {
		_, covers := s.Summary()
		through := slices.IndexFunc(messages, func(e engine.Entry) bool { return e.ID == s.Path[covers-1].ID })
		if through >= 0 && through < len(messages)-1 {
			messages, _ = transcript.Repair(slices.Concat([]engine.Entry{summary.Entry}, messages[through+1:]), tokens.Message)
		}
	}
	start := lastUser(messages)
	history := messages[:start]
	turn, cut := shrunk(messages[start:], room-min(room/4, engine.TotalTokens(history)))
	history, trimmed = trim(history, max(0, room-engine.TotalTokens(turn)), 1)
	return slices.Concat(history, turn), cut + trimmed
}
