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
	// Setup is that of the request which the reply answered.
	wire.Setup
}

// EarlierThan returns the conversation that ends with a reply. Its messages are numbered below zero,
// since no request had them.
func EarlierThan(s *projections.Session, reply *projections.Node) (e Earlier) {
	var branch []*projections.Node
	for n := reply; n != nil; n = n.Parent {
		branch = append(branch, n)
	}
	slices.Reverse(branch)
	if asked := lastRequestIn(branch); asked != nil {
		e.Setup = wire.Setup{System: literalValue(s, asked.Plan.System), Tools: literalValue(s, asked.Plan.Tools)}
	}
	before := instructionsIn(s, branch)
	items := slices.DeleteFunc(itemsOf(branch), func(n *projections.Node) bool { return !isVisible(n) })
	items = items[:slices.Index(items, reply)+1]
	for i, n := range items {
		for _, m := range before[n.ID] {
			e.instructions = append(e.instructions, wire.Instruction{Message: m, Index: i - len(items)})
		}
		m := n.AsClientHasIt()
		m.Timestamp = 0
		e.messages = append(e.messages, m)
	}
	return e
}

// instructionsIn returns those that came with a branch's requests, by the id of the entry that follows each.
func instructionsIn(s *projections.Session, branch []*projections.Node) map[string][]engine.Message {
	before, had := map[string][]engine.Message{}, map[string]bool{}
	for _, reply := range branch {
		var waiting []engine.Message
		summarised := false
		for _, e := range append(slices.Clip(reply.Asked), &reply.Entry) {
			switch {
			case e.Role == engine.RoleCompactionSummary:
				summarised = true // so older instructions come right after it
			case e.Role == wire.RoleSystem && (!summarised || !had[e.Text()]):
				waiting, had[e.Text()] = append(waiting, e.Message), true
			case len(waiting) > 0 && s.Node(e.ID) != nil:
				before[e.ID], waiting = waiting, nil
			}
		}
	}
	return before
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
