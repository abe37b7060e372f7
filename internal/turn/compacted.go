package turn

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// A line of a reply counts as quoted only if it has minQuoteBytes. In a lone message, which a
// user may have typed, it needs minLoneQuoteBytes. More than maxOpeningMessages in a row are not
// such a message with its reminders, but questions that a compaction has kept.
const (
	maxOpeningMessages = 4
	minQuoteBytes      = 8
	minLoneQuoteBytes  = 24
)

// placeCompacted places a history that shares no message with the session, if it is the
// session's all the same: its client has replaced everything by a summary.
//
// No wording shows that. What does is that the history quotes what a model has just written
// for this session, or that the client's own id names the session.
func (r Request) placeCompacted(s *projections.Session, seen []*projections.Node) (p placement, compacted bool) {
	h, last := r.history, lastRequest(s)
	if len(seen) == 0 || h.past == 0 && (!h.isLone() || r.History != HistoryFull && !resendsHistory(s)) {
		return p, false
	}
	p.branch, p.arrival = seen, events.ArrivedWhole
	quoted := max(r.quotesSideCall(s), h.throughSummary())
	if p.asked = r.summaryTurn(s, seen); p.asked != nil {
		p.branch, quoted = seen[:p.asked.Position], max(1, h.quoting(seen[len(seen)-1].Message))
	}
	p.items = itemsOf(p.branch)
	if summary := r.summaryInSystem(s, seen); summary != nil {
		p.summary = []engine.Message{*summary}
		return p, true
	}
	// A request with no reply in it is an edit of the opening, unless it has more messages than that had.
	opening := slices.IndexFunc(seen, func(n *projections.Node) bool { return isReply(n.Message) })
	pastOpening := h.past > 0 || len(h.messages) > opening && !h.matches(0, seen[0])
	vouchedFor := r.Identified && pastOpening && !h.continuesSideCall(s) && (last == nil || !r.hasForeignSystem(s, last.Plan))
	if quoted == 0 && !vouchedFor {
		return placement{}, false
	}
	p.summary = h.messages[:max(quoted, turnStart(h.messages), 1)]
	// A summary that is all of the request is its turn too.
	p.partners = slices.Repeat([]int{unpaired}, min(len(p.summary), turnEnd(h.messages)))
	return p, true
}

// summaryInSystem returns a recent reply that the request's system prompt has begun to quote, or nil.
func (r Request) summaryInSystem(s *projections.Session, seen []*projections.Node) *engine.Message {
	last := lastRequest(s)
	if last == nil || r.Chat.System == literalValue(s, last.Plan.System) {
		return nil
	}
	own, theirs := systemText(r.Chat.API, r.Chat.System), systemTextOf(s, last.Plan)
	isQuoted := func(line string) bool {
		return len(line) >= minLoneQuoteBytes && strings.Contains(own, line) && !strings.Contains(theirs, line)
	}
	for _, call := range slices.Backward(s.SideCalls) {
		if slices.ContainsFunc(gist(call.Reply), isQuoted) {
			return &call.Reply
		}
	}
	if len(seen) > 0 && !r.hasOtherTools(s, last.Plan) && slices.ContainsFunc(gist(seen[len(seen)-1].Message), isQuoted) {
		return &seen[len(seen)-1].Message
	}
	return nil
}

// throughSummary returns how many of the first messages it takes to reach one that its API marks as a summary, or 0.
func (h *history) throughSummary() int {
	return slices.IndexFunc(h.messages, func(m engine.Message) bool { return slices.ContainsFunc(m.Content, wire.IsSummary) }) + 1
}

// turnEnd returns the index of the last user message, or 0.
func turnEnd(messages []engine.Message) int {
	for i, m := range slices.Backward(messages) {
		if isUser(m) {
			return i
		}
	}
	return 0
}

// summaryTurn returns the question of the latest turn, if that was the client's request for its
// summary. Nothing told it from a turn at the time.
func (r Request) summaryTurn(s *projections.Session, seen []*projections.Node) *projections.Node {
	if len(seen) == 0 {
		return nil
	}
	h, reply := r.history, seen[len(seen)-1]
	question := reply.Parent
	for question != nil && question.Hidden {
		question = question.Parent
	}
	if !isReply(reply.Message) || question == nil || question.Position == 0 || !isUser(question.Message) || question.Arrival != events.ArrivedWhole {
		return nil
	}
	if slices.ContainsFunc(h.ids, func(id Identity) bool { return id.Key == reply.StoredAs.Key }) {
		return nil // the history has it as a reply, which another conversation may have too
	}
	// A user's next message may quote the last reply too, unless the client says that it has no other.
	quoted := h.quoting(reply.Message) > 0 && (h.past > 0 || r.History == HistoryFull)
	inSystem := r.summaryInSystem(s, seen) == &reply.Message
	if quoted || inSystem || h.past > 0 && r.oddTurnMark(s, seen[:reply.Position]) == r.setupMark() {
		return question
	}
	return nil
}

// quotesSideCall returns how many of the first messages it takes to quote a recent side call's reply, or 0.
func (r Request) quotesSideCall(s *projections.Session) (count int) {
	if r.history.continuesSideCall(s) {
		return 0
	}
	for _, call := range s.SideCalls {
		count = max(count, r.history.quoting(call.Reply))
	}
	return count
}

// continuesSideCall reports whether the history has a side call's own question and reply.
func (h *history) continuesSideCall(s *projections.Session) bool {
	return h.sideReply(s, 0) >= 0
}

// sideReply returns the first index, from start on, of a reply to a recent side call that
// follows that call's question, or -1.
func (h *history) sideReply(s *projections.Session, start int) int {
	calls := make([][2]projections.Identity, len(s.SideCalls))
	for i, call := range s.SideCalls {
		calls[i] = [2]projections.Identity{projections.IdentityOf(call.Asked), projections.IdentityOf(call.Reply)}
	}
	for i := max(1, start); i < h.past; i++ {
		for _, call := range calls {
			if h.ids[i-1].Key == call[0].Key && h.ids[i].Key == call[1].Key {
				return i
			}
		}
	}
	return -1
}

// maxSummaryMessages bounds how far into a history its summary is looked for.
const maxSummaryMessages = 64

// quoting returns how many of the first messages it takes to quote a reply, or 0.
func (h *history) quoting(reply engine.Message) int {
	least := minQuoteBytes
	if h.past == 0 && len(h.messages) <= maxOpeningMessages {
		least = minLoneQuoteBytes
	}
	for _, line := range gist(reply) {
		for i, m := range h.messages[:min(len(h.messages), maxSummaryMessages)] {
			// Replies of any two conversations can share a short line.
			byChance := isReply(m) && len(line) < distinctBytes && strings.TrimSpace(m.Text()) != transcript.VisibleText(reply)
			if len(line) >= least && m.Role != engine.RoleToolResult && !byChance && strings.Contains(m.Text(), line) {
				return i + 1
			}
		}
	}
	return 0
}

// gist returns the lines of a reply by which a quotation of it is known: its longest, and the
// longest of its last third, since clients cut off what a model thinks aloud before a summary.
func gist(reply engine.Message) []string {
	lines := strings.Split(transcript.VisibleText(reply), "\n")
	longestOf := func(lines []string) string {
		return strings.TrimSpace(slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) }))
	}
	longest, late := longestOf(lines), longestOf(lines[len(lines)*2/3:])
	// A last line that is short is markup, which other replies have too.
	if late == longest || len(late) < minLoneQuoteBytes {
		return []string{longest}
	}
	return []string{longest, late}
}

// oddTurnMark is for a client that leaves no line of its summary as the model wrote it. If the
// latest request on a branch had other settings than the one before, and nothing else set it
// apart, this returns the [Request.setupMark] of a request that goes back to those. Otherwise "".
func (r Request) oddTurnMark(s *projections.Session, branch []*projections.Node) string {
	last := lastRequestIn(branch)
	if last == nil {
		return ""
	}
	before := lastRequestIn(branch[:last.Position])
	if before == nil || before.Plan.System != last.Plan.System || before.Plan.Tools != last.Plan.Tools {
		return ""
	}
	usual := r.settingsOf(literalValue(s, before.Plan.Fields))
	if usual == r.settingsOf(literalValue(s, last.Plan.Fields)) {
		return ""
	}
	for n := range projections.WithAdded(branch) {
		switch first := firstPart(n.Form(true).Message); {
		case !isVisible(n):
		case len(first) < distinctBytes: // other conversations open so too
			return ""
		default:
			return events.HashStrings(last.Plan.System, last.Plan.Tools, usual, first)
		}
	}
	return ""
}

// setupMark identifies all of a request that a client's compaction leaves as it was.
func (r Request) setupMark() string {
	return events.HashStrings(hashOrNone(r.Chat.System), hashOrNone(r.Chat.Tools), r.settingsOf(r.Chat.Fields), firstPart(r.history.messages[0]))
}

// settingsOf leaves out the model, whose name the log has as its backend knows it.
func (r Request) settingsOf(fields engine.JSON) string {
	return string(wire.WithModel(fields, ""))
}

func firstPart(m engine.Message) string {
	if len(m.Content) == 0 {
		return ""
	}
	return m.Content[0].Text
}
