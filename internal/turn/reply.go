package turn

import (
	"cmp"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Replied takes the model's reply. One with tool calls leaves the turn open.
func (st *Step) Replied(s *projections.Session, reply wire.Reply) Output {
	if st.recovery.refusedBytes {
		st.Report.LikelyBytes = max(st.limits.MaxBytes, st.recovery.sentBytes) // only now is it known to be low enough
	}
	st.Report.Refused = st.recovery.refusedFields // only now are they known to have been the cause
	if st.redone {
		return Output{Next: Finish{}}
	}
	if calls, _ := st.tools.hiddenCalls(reply.Message); len(calls) > 0 {
		return st.callTools(reply)
	}
	return st.finish(s, reply, nil)
}

// replied returns the event that stores a reply as that message.
func (st *Step) replied(s *projections.Session, reply wire.Reply, message engine.Message) *events.Replied {
	d := &events.Replied{Usage: reply.Usage, RequestID: reply.RequestID, Truncated: truncated(s, reply)}
	d.Entry = st.env.entries(st.extras.joinPrefill(st.req.Chat.API, message, d))[0]
	if d.Truncated {
		st.Report.TruncatedTo, st.Report.TruncatedFrom = reply.Usage.Input, st.recovery.sentTokens
	}
	NoteThread(d, s.TurnPrompt(s.Version).Plan, reply)
	return d
}

// finish ends the step with a reply that is for the client. Results are the engine's, for any calls to its tools.
func (st *Step) finish(s *projections.Session, reply wire.Reply, results []engine.Message) Output {
	replied, forClient := st.replied(s, reply, reply.Message), reply
	known := replied.Entry.Message
	if st.tools.rounds != nil {
		forClient = st.tools.rounds.Finish(reply)
	}
	if !forClient.Message.Equal(reply.Message) || st.tools.echo != nil {
		known = extras{prefill: cmp.Or(st.tools.echo, st.extras.prefill)}.joinPrefill(st.req.Chat.API, forClient.Message, replied)
		replied.ForClient, replied.Results = &known, st.env.entries(results...)
	}
	replied.Marks = st.req.replyMarks(s, known, forClient.Message)
	replied.Marks.Names = st.req.nameMarks(forClient)
	w := newWriter(st.env, s)
	w.response(replied, st.req.Chat.API, forClient)
	w.add(replied)
	st.Report.Committed = len(reply.Message.ToolCalls()) == 0
	if st.Report.Committed {
		committed := accept(s, 0, []engine.Entry{replied.Entry}, "", st.engine.Selected)
		committed.Entries = nil // the reply's own event adds it
		w.add(committed)
	}
	return Output{Events: w.events, Next: Finish{Reply: forClient}}
}

// Fail ends the step without a reply.
func (st *Step) Fail(s *projections.Session, err error) Output {
	if s.Step.ID != st.Report.StepID || st.redone {
		return refuse(err)
	}
	return Output{Events: FailStep(s, st.env, err.Error()), Next: Finish{Err: err}}
}

// Stopped ends a step whose client has gone, with the text that it had been sent of its reply.
// A request with a key just fails: it may be sent again after any later turn, and would then be stored twice.
func (st *Step) Stopped(s *projections.Session, err error, seen string) Output {
	if s.Step.ID != st.Report.StepID || st.req.Key != "" || strings.TrimSpace(seen) == "" {
		return st.Fail(s, err)
	}
	partial := st.extras.joinPrefill(st.req.Chat.API, engine.NewMessage(engine.RoleAssistant, seen), &events.Replied{})
	partial.Extra = `{"stopReason":"aborted"}`
	return Output{Events: failStep(s, st.env, &events.StepFailed{Reason: brief(err.Error()), Partial: &partial}), Next: Finish{Err: err}}
}
