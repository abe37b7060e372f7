package projections

import (
	"slices"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// maxSideCalls is enough for a compaction in two parts, with titles and checks around it.
const maxSideCalls = 8

// Requests is what a session remembers of its latest requests, to make sense of the next.
type Requests struct {
	// Latest is the request of the latest step.
	Latest LatestRequest
	// Stopped is set while the latest step is one whose client left in mid-reply.
	Stopped *Stopped
	// LastAnswered has the messages of the latest step's prompt that got a reply.
	LastAnswered []*engine.Entry
	// SideCalls holds the latest that were answered, oldest first.
	SideCalls []SideCall

	CompactionFailures CompactionFailures

	named map[string]*Node
}

// CompactionFailures counts those of one engine since the last compaction that did not fail.
type CompactionFailures struct {
	Engine string
	Count  int
	Latest time.Time
	// StepsSince counts the steps that have been answered since the latest, its own too.
	StepsSince int
}

// Named returns the reply that has one of [events.Marks.Names], as engines have rewritten it, or nil.
// That of a side call has no id, since it is in no transcript.
func (r *Requests) Named(mark string) *Node {
	if n := r.named[mark]; n != nil {
		return n.Current()
	}
	return nil
}

// LatestRequest is a request that an SDK may send again.
type LatestRequest struct {
	// Sent is as in [events.Admitted].
	Sent string
	Turn string
	// Reply is set once the request has one, which the frame with that Version holds.
	Reply    *Node
	Version  uint64
	Answered time.Time
	// Rounds holds its hidden ones if it has failed, for a retry to go on from.
	Rounds []engine.Message
}

// Stopped is a reply of which the client has seen only a part.
type Stopped struct {
	// Question is empty if the turn is still open, and so holds it.
	Question []*Node
	Partial  engine.Message
}

// SideCall is the end of a side call's conversation.
type SideCall struct {
	// Asked is the last message of its request.
	Asked, Reply engine.Message
	// Results holds the tool results after the last reply in its request.
	Results []engine.Message
}

// trackRequests sees each event once the rest of the session has, but for the head.
func (s *Session) trackRequests(frame events.Frame, e events.Event) {
	switch d := e.Data.(type) {
	case *events.Admitted:
		s.Latest, s.Stopped = LatestRequest{Sent: d.Sent}, nil
		for _, entry := range d.Entries {
			s.nodes[entry.ID].Arrival = d.Arrival
		}
	case *events.Replied:
		switch {
		case d.Hidden:
			s.LastAnswered = s.LastPrompt
		case d.Prompt == "":
			s.Latest.Turn, s.Latest.Reply = s.Turn.ID, s.Open.Nodes[len(s.Open.Nodes)-1]
			s.Latest.Version, s.Latest.Answered = frame.Version, e.Time()
			s.name(s.Latest.Reply, d.Marks.Names)
			if len(d.Marks.Names) > 0 {
				s.Latest.Reply.Asked = sinceLastReply(s.LastPrompt)
			}
			s.CompactionFailures.StepsSince++
			s.LastAnswered = s.LastPrompt
		default:
			s.name(&Node{Entry: d.Entry}, d.Marks.Names)
		}
	case *events.Compacted:
		s.CompactionFailures = CompactionFailures{}
	case *events.CompactionSkipped:
		count := 0
		if d.Failed {
			count = s.CompactionFailures.Count + 1
		}
		s.CompactionFailures = CompactionFailures{Engine: d.Engine, Count: count, Latest: e.Time()}
	case *events.Branched:
		s.Stopped = nil
		if d.Reason != events.BranchRestored {
			s.Latest.Rounds = nil
		}
	case *events.Committed:
		if d.Reason != events.CommitAbandoned {
			s.Stopped, s.Latest.Rounds = nil, nil
		}
	}
}

func sinceLastReply(prompt []*engine.Entry) []*engine.Entry {
	start := len(prompt)
	for start > 0 && prompt[start-1].Role != engine.RoleAssistant {
		start--
	}
	return slices.Clone(prompt[start:])
}

func (r *Requests) name(reply *Node, marks []string) {
	if r.named == nil && len(marks) > 0 {
		r.named = map[string]*Node{}
	}
	for _, mark := range marks {
		r.named[mark] = reply
	}
}

func (s *Session) failStep(d *events.StepFailed) {
	s.setAsideRounds()
	if d.Partial != nil {
		s.Stopped = &Stopped{Partial: *d.Partial}
	}
	if s.Turn.Replied {
		return
	}
	if d.Partial != nil {
		s.Stopped.Question = s.Open.Nodes
	}
	s.Open = OpenTurn{}
	s.TurnRevision++
}

func (s *Session) noteSideCall(p *Prompt, d *events.Replied) {
	s.use(d.Key)
	call := SideCall{Asked: p.last.Message, Reply: d.Entry.Message, Results: p.results}
	s.SideCalls = append(slices.Clip(s.SideCalls[max(0, len(s.SideCalls)+1-maxSideCalls):]), call)
}

func latestResults(messages []*engine.Entry) (results []engine.Message) {
	for i := len(messages) - 1; i >= 0 && messages[i].Role != engine.RoleAssistant; i-- {
		if messages[i].Role == engine.RoleToolResult {
			results = append(results, messages[i].Message)
		}
	}
	slices.Reverse(results)
	return results
}
