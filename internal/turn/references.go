package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// NameMark stands for an id by which a client may name a reply. No other tenant has the same.
func NameMark(tenant, id string) string { return events.HashStrings("name", id, tenant)[:markBytes] }

// nameMarks returns those of a reply to the request.
func (r Request) nameMarks(reply wire.Reply) (marks []string) {
	if api, refers := r.Chat.API.(wire.Referable); refers {
		for _, id := range api.ReplyIDs(r.Chat, reply) {
			marks = append(marks, NameMark(r.Name.Tenant, id))
		}
	}
	return marks
}

// Earlier is a conversation up to one of its replies, as a client would send it whole.
type Earlier struct {
	messages     []engine.Message
	instructions []wire.Instruction
	// System is that of the request which the reply answered.
	System engine.JSON
}

// EarlierThan returns the conversation that ends with a reply. Its messages are numbered below zero,
// since no request had them. Its instructions are those that the session's latest prompt has kept.
func EarlierThan(s *projections.Session, reply *projections.Node) (e Earlier) {
	var branch []*projections.Node
	for n := reply; n != nil; n = n.Parent {
		branch = append(branch, n)
	}
	slices.Reverse(branch)
	if asked := lastRequestIn(branch); asked != nil {
		e.System = literalValue(s, asked.Plan.System)
	}
	// An instruction at the end of the latest prompt comes before the reply to it.
	before, waiting := map[string][]engine.Message{}, []engine.Message(nil)
	for _, entry := range s.LastPrompt {
		if entry.Role == wire.RoleSystem {
			waiting = append(waiting, entry.Message)
		} else if s.Node(entry.ID) != nil && entry.Role != engine.RoleCompactionSummary {
			before[entry.ID], waiting = waiting, nil
		}
	}
	if latest := s.Latest.Reply; latest != nil {
		before[latest.ID] = waiting
	}
	items := slices.DeleteFunc(itemsOf(branch), func(n *projections.Node) bool { return !isVisible(n) })
	items = items[:slices.Index(items, reply)+1]
	for i, n := range items {
		for _, m := range before[n.ID] {
			e.instructions = append(e.instructions, wire.Instruction{Message: m, Index: i - len(items)})
		}
		m := n.Form(true).Message
		m.Timestamp = 0
		e.messages = append(e.messages, m)
	}
	return e
}

// After returns a request that has only what came since, with the earlier conversation before it.
func (r Request) After(e Earlier) Request {
	chat, indexes := *r.Chat, make([]int, len(e.messages))
	for i := range indexes {
		indexes[i] = i - len(indexes)
	}
	chat.Messages, chat.Indexes = slices.Concat(e.messages, chat.Messages), append(indexes, chat.Indexes...)
	chat.Instructions = slices.Concat(e.instructions, chat.Instructions)
	r.Chat, r.History = &chat, HistoryFull
	return r
}

// Unresolved refuses a request that names a reply which the gateway does not have.
func Unresolved(req *wire.Request) error {
	const advice = "The gateway knows the replies that it has given in a session, such as under /auto/v1, unless their request had store: false"
	if req.Previous != "" {
		return Refuse(CodeNoReply, "previous_response_id", "Previous response with id %.80q not found. %s", req.Previous, advice)
	}
	return Refuse(CodeInvalid, "input", "input has an item_reference to %.80q, which was not found. %s", req.Referrer.IDs()[0], advice)
}
