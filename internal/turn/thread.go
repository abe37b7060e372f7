package turn

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// onThread returns the draft as a backend that keeps threads should get it: as the start
// of one, or as the session's thread with what is new. A plan lists all that the model
// sees either way, so whatever measures or explains a prompt need not know of threads.
func (st *Step) onThread(s *projections.Session, d draft) draft {
	chat := st.req.Chat
	// The clients of other APIs have no way to forbid it, or else keep the reasoning themselves.
	mayKeep := st.limits.Target.renderer().KeepsThreads && !st.limits.Target.NoThreads && chat.API == wire.Common() && !chat.NoStore
	if !mayKeep || epochOf(d.plan) == "" && !chat.HasTools() {
		return d
	}
	d.plan.Thread = &events.Thread{Backend: st.limits.Target.Backend}
	thread, held := s.Thread()
	if thread == nil || !st.extras.isEmpty() || !st.owns(s, thread, d.plan) {
		return d
	}
	fresh := d.turn[lastReply(d.turn)+1:]
	messages := make([]engine.Entry, len(held), len(held)+len(fresh))
	for i, e := range held {
		messages[i] = *e
	}
	messages = append(messages, fresh...)

	plan, start := *d.plan, max(0, len(messages)-len(d.turn))
	plan.Thread = &events.Thread{Backend: st.limits.Target.Backend, Previous: thread.Response, Held: len(held)}
	plan.Trimmed, plan.ImagesDropped = thread.Prompt.Plan.Trimmed, thread.Prompt.Plan.ImagesDropped
	next := draft{history: messages[:start], turn: messages[start:], addition: d.addition, plan: &plan}
	// With no epoch, a thread only stands in for sending the very same messages again.
	faithful := epochOf(d.plan) != "" || slices.EqualFunc(pointers(messages), pointers(d.history, d.turn...), sameEntry)
	if len(fresh) == 0 || !faithful || transcript.Validate(messages) != nil || !st.hasRoom(thread, messages, next) {
		return d
	}
	return next
}

// epochOf is empty unless the engine has asked for a thread that outlasts the turn.
func epochOf(plan *events.Planned) string {
	if plan.Projection.Mode != engine.ProjectThreadBootstrap {
		return ""
	}
	return plan.Projection.Epoch
}

// owns reports whether the thread is this step's to continue, and ends with the
// conversation's latest reply.
func (st *Step) owns(s *projections.Session, t *projections.Thread, plan *events.Planned) bool {
	last := t.Prompt.Plan
	limits, _ := LimitsOf(s, last)
	switch {
	case last.Engine != st.engine.ID, epochOf(last) != epochOf(plan), epochOf(plan) == "" && t.Prompt.Turn != s.Turn.ID:
		return false
	case last.Thread.Backend != plan.Thread.Backend, cmp.Or(limits.Target.Name, last.Model) != cmp.Or(st.limits.Target.Name, st.req.Chat.Model):
		return false
	}
	if i := lastReply(st.turn.entries); i >= 0 {
		return st.turn.entries[i].ID == t.Reply.ID
	}
	return s.Leaf() == t.Reply
}

// lastReply returns the index of the last assistant message, or -1.
func lastReply(entries []engine.Entry) int {
	for i := range slices.Backward(entries) {
		if entries[i].Role == engine.RoleAssistant {
			return i
		}
	}
	return -1
}

// hasRoom judges a thread by the backend's count too, since that has its reasoning in it.
func (st *Step) hasRoom(t *projections.Thread, messages []engine.Entry, d draft) bool {
	chat, total := st.req.Chat, st.breakdown(pointers(messages), d).Total()
	added := max(0, total-t.Prompt.Plan.Tokens.Total()-t.Reply.Tokens)
	held := t.Prompt.Usage.Input
	if t.Prompt.Usage.Summed {
		held = t.Prompt.Plan.Tokens.Total()
	}
	if total > st.budget.total || held+t.Prompt.Usage.Output+added > st.limits.PromptLimit(chat.MaxOutput) {
		return false
	}
	// What a thread holds cannot be cut, so its next request has to fit as it is.
	const capBytes = 64
	body, _ := st.limits.Target.renderer().Render(wire.Prompt{
		Fields: chat.Fields, System: chat.System, Tools: chat.Tools, Addition: d.addition.Text(),
		Messages: pointers(messages), Thread: threadOf(d.plan),
	})
	return len(body)+capBytes <= st.limits.MaxBytes && (st.limits.LikelyBytes == 0 || len(body)+capBytes <= st.limits.LikelyBytes)
}

func threadOf(plan *events.Planned) wire.Thread {
	if plan.Thread == nil {
		return wire.Thread{}
	}
	return wire.Thread{Keep: true, Previous: plan.Thread.Previous, Held: plan.Thread.Held}
}

// NoteThread gives the event of a reply what a later prompt needs to continue from it.
func NoteThread(d *events.Replied, plan *events.Planned, reply wire.Reply) {
	if plan.Thread != nil && !reply.Unstored {
		d.Thread, d.Reasoned = reply.ID, reply.Reasoned()
	}
}

// lostThread reports whether a failure is the fault of the thread that the latest prompt
// continued. Logging it ends that thread, so the next attempt sends the whole context.
func lostThread(s *projections.Session, failure *wire.Failure) bool {
	last := s.TurnPrompt(s.Version)
	return last != nil && threadOf(last.Plan).Previous != "" && (failure.Kind == wire.KindForgotten || failure.Kind == wire.KindOverflow)
}
