package projections

import (
	"net/http"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Thread is a conversation that a backend keeps, as of its latest reply.
type Thread struct {
	// Response is the backend's id for that reply.
	Response string
	// Prompt is the call that it answered.
	Prompt Prompt
	Reply  *Node

	// length is how many messages that call had. Each prompt since begins with them.
	length int
	// contextID is the session's when the thread started.
	contextID string
	// reasoned says that the backend counts reasoning in it, of which the log has no measure.
	reasoned bool
}

// Thread returns the thread that the next prompt could continue, and its messages. There
// is none once the context has changed other than by the thread's own turns.
func (s *Session) Thread() (*Thread, []*engine.Entry) {
	t := s.thread
	if t.Response == "" || t.contextID != s.ContextID {
		return nil, nil
	}
	return &t, append(slices.Clip(s.LastPrompt[:t.length]), &t.Reply.Entry)
}

// trackThread sees each event once the rest of the session has.
func (s *Session) trackThread(e events.Event) {
	switch d := e.Data.(type) {
	case *events.Planned:
		if d.Purpose == "" && !s.continuesThread(d) {
			s.thread = Thread{contextID: s.ContextID}
		}
	case *events.Replied:
		if d.Prompt == "" {
			s.extendThread(d)
		}
	case *events.ModelFailed:
		// Any other failure may be the thread's fault, and would then repeat for ever.
		busy := d.Status == http.StatusTooManyRequests || d.Status == http.StatusServiceUnavailable
		if d.Prompt == "" && !busy {
			s.thread = Thread{}
		}
	case *events.Committed:
		if d.Reason != "" || d.Idle {
			s.thread = Thread{}
		}
	}
}

func (s *Session) continuesThread(plan *events.Planned) bool {
	return plan.Thread != nil && plan.Thread.Previous == s.thread.Response && s.thread.Response != "" && s.thread.length < len(s.LastPrompt)
}

func (s *Session) extendThread(reply *events.Replied) {
	p, err := s.FindPrompt("")
	if err != nil || reply.Thread == "" {
		s.thread = Thread{}
		return
	}
	t := &s.thread
	t.Response = reply.Thread
	t.Prompt, t.Reply, t.length = *p, s.nodes[reply.Entry.ID], len(s.LastPrompt)
	t.reasoned = t.reasoned || reply.Reasoned
}
