package turn

import (
	"slices"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/projections"
)

// SideCall is a request of [RouteSide]. It claims nothing and asks no engine.
type SideCall struct {
	// Report describes its latest plan.
	Report Report

	env    Env
	req    Request
	extras extras
}

// NewSideCall returns a call that has yet to be planned.
func NewSideCall(env Env, req Request) *SideCall { return &SideCall{env: env, req: req.Read()} }

// Plan returns the request's body, and the events that record it, of which the last is the prompt's.
// The model gets the request as it was sent. If that is too large, because the client counts on the
// gateway to compact, it gets the session's summary for what that covers, and then less of the rest.
func (c *SideCall) Plan(s *projections.Session, l Limits) (body []byte, batch []events.Event, err error) {
	chat, form := addressed(c.req.Chat, l), forms{asSent: l.Target.renderer().Transparent}
	messages := c.entries(s, form)
	plan := &events.Planned{Purpose: events.PurposeSide, Model: chat.Model, AsSent: form.asSent, Prefill: c.extras.prefill != nil}
	size := measure(s, chat)
	instructions, prefill := c.extras.tokens()
	fixed := size.fixed() + instructions + prefill
	messages, plan.Repaired = transcript.Repair(messages, tokens.Message)
	scale := ScaleOf(s, chat.Model).ForOtherText()
	if fixed+engine.TotalTokens(messages) > scale.ToHost(l.fullWindow()) {
		plan.Budget = scale.ToHost(l.PromptLimit(chat.MaxOutput))
		if plan.Budget-fixed < minEngineTokens {
			return nil, nil, size.leavesNoRoom(l)
		}
		messages, plan.Trimmed = fitSide(s, messages, plan.Budget-fixed)
	}
	plan.Tokens = events.Breakdown{System: size.system + instructions, Tools: size.fields + size.tools, History: engine.TotalTokens(messages) + prefill}
	prompt := openai.Prompt{Fields: chat.Fields, System: chat.System, Tools: chat.Tools, Messages: c.extras.weave(pointers(messages)), Prefill: plan.Prefill}
	l.capOutput(&prompt, chat.MaxOutput, scale.ToModel(plan.Tokens.Total()))
	renderer := l.Target.renderer()
	body = renderer.Body(prompt)

	w := newWriter(c.env, s)
	plan.Renderer, plan.Hash, plan.MaxOutput = renderer.Name, events.Hash(body), prompt.MaxOutput
	plan.Fields, plan.System, plan.Tools = w.value(prompt.Fields, size.fields), w.value(chat.System, size.system), w.value(chat.Tools, size.tools)
	plan.Parts = w.parts(prompt.Messages, s.SidePrompt(plan.System), form, nil)
	w.add(plan)
	c.Report = Report{SessionID: s.ID, Trimmed: plan.Trimmed, Side: true}
	return body, w.events, nil
}

// entries gives each message that the session knows its entry's id, so that it is not stored again.
func (c *SideCall) entries(s *projections.Session, form forms) []engine.Entry {
	h, a := c.req.history, c.req.align(s)
	entries, ids := make([]engine.Entry, len(h.messages)), make([]string, len(h.messages))
	for i, m := range h.messages {
		var known *projections.Node
		if a != nil && i < len(a.partners) && a.partners[i] != unpaired {
			known = a.items[a.partners[i]]
			m = openai.WithoutKeptThinking(m, known.Message)
		}
		if known != nil && (isSpelledAs(m, form.of(known)) || !form.asSent && h.ids[i] == known.SentAs) {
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
	start := 0
	for i, e := range messages {
		if isUser(e.Message) {
			start = i
		}
	}
	history := messages[:start]
	turn, cut := shrunk(messages[start:], room-min(room/4, engine.TotalTokens(history)))
	history, trimmed = trim(history, max(0, room-engine.TotalTokens(turn)), 1)
	return slices.Concat(history, turn), cut + trimmed
}

// Replied returns the event for the model's reply to the prompt with that id.
func (c *SideCall) Replied(prompt string, reply Reply) *events.Replied {
	message, prefilled := c.extras.joinPrefill(reply.Message)
	return &events.Replied{
		Prompt: prompt, Entry: engine.Entry{Message: message}, Prefilled: prefilled, Response: reply.Envelope, Usage: reply.Usage,
		Key: c.req.Key, Digest: c.req.history.digest,
	}
}
