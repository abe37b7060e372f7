package turn

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// admission is what a request does to a session before its model call.
type admission struct {
	// changes alter the transcript: they accept an abandoned or a stopped turn, branch, and
	// commit history that the request brought.
	changes []events.Event
	// branch is set if one of them is a branch.
	branch *events.Branched
	// admitted adds to earlier, which is what stays of the open turn.
	admitted *events.Admitted
	earlier  []*projections.Node
	view     viewDiff
	// stored holds the entries that are made of the request's new messages, in order.
	stored []engine.Entry
	// interjected says that the turn goes on past a message of the user's.
	interjected bool
}

// admitter works out an [admission].
type admitter struct {
	admission
	*Step
	s *projections.Session
	// fresh holds the new messages that have no entry yet, and length is the transcript's by then.
	fresh  []engine.Message
	length int
	// sentHistory says that the request shows what its client has of the conversation.
	sentHistory  bool
	mayInterject bool
}

// admit sorts a request's messages into known history, new history and the turn.
// A retry is a request whose key was admitted before and got no reply.
func (st *Step) admit(s *projections.Session, retry, mayInterject bool) (admission, error) {
	h, seen := st.req.history, seenBranch(s)
	if err := st.req.Check(); err != nil {
		return admission{}, err
	}
	p := st.req.place(s)
	a := admitter{Step: st, s: s, fresh: h.messages[len(p.partners):], sentHistory: p.arrival == events.ArrivedWhole || h.past > 0 && st.req.History != HistoryDelta}
	a.mayInterject = mayInterject
	if !a.sentHistory && len(p.branch) > 0 {
		a.fresh = withSideCall(s, a.fresh)
		if retry && h.isKept(seen) {
			a.fresh = a.fresh[turnStart(a.fresh):] // what came before was accepted the first time
		}
		var keep int
		if keep, a.fresh = takeBackResults(seen, a.fresh); keep < len(seen) {
			p = following(s, seen[:keep], p.arrival)
		}
	}
	if err := st.req.checkReach(s, p); err != nil {
		return admission{}, err
	}
	a.fresh = withEngineResults(s, p.branch, a.fresh)
	if err := st.checkResults(p.branch, a.fresh); err != nil {
		return admission{}, cmp.Or(s.Whole(), err) // the call may be a missing entry's
	}
	a.view, a.length = p.diff(st), len(p.branch)
	a.admitted = &events.Admitted{
		Holder: st.env.Holder, Key: st.req.Key, Digest: h.digest, Heartbeat: st.req.Heartbeat,
		Arrival: p.arrival, Sent: h.sent, Marks: st.req.admissionMarks(),
	}
	if st.req.Client != s.Listing.Client {
		a.admitted.Client = st.req.Client
	}
	switch {
	case p.leaves(seen):
		a.moveTo(p.branch, p.asked)
	case s.Turn.ID == "":
		a.acceptStopped()
	case a.view.lastMoved >= len(s.Path):
		// Prompts hold an open turn whole, so one that the client has cut into ends here.
		a.change(accept(s, len(s.Open.Nodes)-s.Open.Answered, a.summarisedResults(), events.CommitAbandoned, st.engine.Selected))
	case slices.ContainsFunc(a.fresh, isUser) && !a.interjects():
		a.leaveTurn()
	default:
		a.admitted.Replaces, a.admitted.Entries = a.continueTurn(len(a.fresh))
		a.earlier = s.Open.Nodes[:len(s.Open.Nodes)-a.admitted.Replaces]
		return a.withEarlierRounds(), nil
	}
	if start := a.newTurnStart(); start > 0 {
		a.commit(a.take(start), events.CommitHistory)
	}
	a.admitted.Entries = a.take(len(a.fresh))
	return a.withEarlierRounds(), nil
}

// withEarlierRounds lets a retry go on from the hidden rounds of the attempt that failed.
func (a *admitter) withEarlierRounds() admission {
	if latest := a.s.Latest; latest.Sent == a.admitted.Sent {
		a.admitted.Entries = append(a.admitted.Entries, a.env.entries(latest.Rounds...)...)
	}
	return a.admission
}

// take makes entries of the next n new messages.
func (a *admitter) take(n int) []engine.Entry {
	entries := a.env.entries(a.fresh[:n]...)
	a.fresh = a.fresh[n:]
	for _, e := range entries {
		if !e.IsHidden() {
			a.stored = append(a.stored, e)
		}
	}
	return entries
}

func (a *admitter) change(data events.Data) { a.changes = append(a.changes, a.env.Event(data)) }

func (a *admitter) commit(entries []engine.Entry, reason events.CommitReason) {
	a.length += len(entries)
	a.change(&events.Committed{Entries: entries, Length: a.length, Reason: reason, Owes: a.engine.Selected})
}

func (a *admitter) moveTo(branch []*projections.Node, sideCall *projections.Node) {
	a.branch = branchTo(branch)
	if sideCall != nil {
		a.branch.SideCall, a.branch.Title = sideCall.ID, titleOfTurn(a.s, sideCall)
	}
	a.changes = Abandon(a.s, a.env, a.engine.Selected)
	a.change(a.branch)
}

// branchTo describes a move to a branch, given from its first entry.
func branchTo(branch []*projections.Node) *events.Branched {
	d := &events.Branched{Length: len(branch), Reason: events.BranchDiverged}
	if len(branch) > 0 {
		d.Leaf = branch[len(branch)-1].ID
	}
	return d
}

// leaveTurn accepts the open turn, with the new messages that come before the user's next.
func (a *admitter) leaveTurn() {
	user := slices.IndexFunc(a.fresh, isUser)
	sentReply := slices.ContainsFunc(a.fresh[:user], isReply)
	replaces, entries := a.continueTurn(user)
	reason := events.CommitAbandoned
	if a.s.Stopped != nil {
		reason = events.CommitAborted
		if !sentReply {
			entries = append(entries, a.partialReply())
		}
	}
	accepted := accept(a.s, replaces, entries, reason, a.engine.Selected)
	a.length = accepted.Length
	a.change(accepted)
}

// acceptStopped commits a turn whose reply the user stopped, if the request goes on from it. One
// that asks the same again is a retry, and a history that lacks the question has left it.
func (a *admitter) acceptStopped() {
	stopped := a.s.Stopped
	if stopped == nil {
		return
	}
	asked := len(stopped.Question)
	repeats := len(a.fresh) >= asked && slices.EqualFunc(a.fresh[:asked], stopped.Question, func(m engine.Message, n *projections.Node) bool {
		return projections.IdentityOf(m).Key == n.StoredAs.Key || a.sentHistory && alike(m, n.Message)
	})
	var entries []engine.Entry
	switch {
	case repeats && slices.ContainsFunc(a.fresh[asked:], isUser):
		a.sentHistory = a.sentHistory || asked > 0
		entries = a.take(asked)
	case !repeats && !a.sentHistory && isUser(a.fresh[0]):
		for _, n := range stopped.Question {
			entries = append(entries, a.env.entries(n.Message)...)
		}
	default:
		return
	}
	if isReply(a.fresh[0]) {
		entries = append(entries, a.take(1)...)
	} else {
		entries = append(entries, a.partialReply())
	}
	a.commit(entries, events.CommitAborted)
}

// partialReply is for a request that does not hold the stopped reply itself. If that shows the
// client's history, the reply joins the transcript and is in no prompt.
func (a *admitter) partialReply() engine.Entry {
	entry := a.env.entries(a.s.Stopped.Partial)[0]
	if a.sentHistory {
		a.view.change.Dropped = append(a.view.change.Dropped, events.Part{Last: entry.ID, Count: 1})
		a.view.lastMoved = max(a.view.lastMoved, a.length)
	}
	return entry
}

// summarisedResults is for a client that has compacted between its tool calls and their results,
// and so has sent those only in its request for the summary. They join the transcript, and are in no prompt.
func (a *admitter) summarisedResults() (entries []engine.Entry) {
	seen, compaction := seenBranch(a.s), a.view.compaction
	reply := seen[len(seen)-1]
	if compaction == nil || compaction.Through != reply.ID {
		return nil
	}
	answersReply := func(m engine.Message) bool {
		return slices.ContainsFunc(reply.ToolCalls(), func(call engine.Block) bool { return call.ID == m.ToolCallID })
	}
	for _, side := range a.s.SideCalls {
		if len(side.Results) > 0 && answersReply(side.Results[0]) {
			entries = a.env.entries(side.Results...)
		}
	}
	entries = append(a.take(len(reply.EngineResults)), entries...) // the new messages begin with those
	if n := len(entries); n > 0 {
		compaction.Through = entries[n-1].ID
		a.view.change.Dropped = append(a.view.change.Dropped, events.Part{Last: compaction.Through, Count: n})
		a.length += n
	}
	return entries
}

// entryIDs returns the id of the entry for each of the request's messages, or "".
func (a admission) entryIDs(h *history) []string {
	ids := make([]string, len(h.messages))
	copy(ids, a.view.entryIDs)
	for i, back := len(ids)-1, len(a.stored)-1; i >= len(a.view.entryIDs) && back >= 0; i, back = i-1, back-1 {
		ids[i] = a.stored[back].ID
	}
	return ids
}

// continueTurn merges the next n new messages with the tool results of a step that failed.
// Those tools did run, so their results stay, unless the client sends them again
// or shows by its own history that it does not have them.
func (a *admitter) continueTurn(n int) (replaces int, entries []engine.Entry) {
	unanswered := a.s.Open.Nodes[a.s.Open.Answered:]
	resent := map[string]bool{}
	for _, m := range a.fresh[:n] {
		resent[m.ToolCallID] = true
	}
	var kept []engine.Message
	for _, n := range unanswered {
		if !a.sentHistory && n.Role == engine.RoleToolResult && !resent[n.ToolCallID] {
			kept = append(kept, n.Message)
		}
	}
	if len(kept) == len(unanswered) {
		return 0, a.take(n)
	}
	return len(unanswered), append(a.env.entries(kept...), a.take(n)...)
}

// withSideCall puts a side call before new messages that answer its tool calls. It was a turn
// after all, from a client that has gone over to sending only what is new.
func withSideCall(s *projections.Session, fresh []engine.Message) []engine.Message {
	answers := func(call engine.Block) bool { return call.ID == fresh[0].ToolCallID }
	seen := seenBranch(s)
	if len(s.SideCalls) == 0 || slices.ContainsFunc(seen[len(seen)-1].ToolCalls(), answers) {
		return fresh
	}
	if side := s.SideCalls[len(s.SideCalls)-1]; slices.ContainsFunc(side.Reply.ToolCalls(), answers) {
		return slices.Concat([]engine.Message{side.Asked, side.Reply}, fresh)
	}
	return fresh
}

// takeBackResults handles results that an abandoned turn was accepted with and
// that the client sends again. So that no call has two, the transcript keeps only
// what is before the first of them, and the rest join the new messages.
func takeBackResults(seen []*projections.Node, fresh []engine.Message) (keep int, messages []engine.Message) {
	resent := map[string]bool{}
	for _, m := range fresh[:leadingResults(fresh)] {
		resent[m.ToolCallID] = true
	}
	keep = len(seen)
	for i := len(seen) - 1; i >= 0 && seen[i].Role == engine.RoleToolResult; i-- {
		if resent[seen[i].ToolCallID] {
			keep = i
		}
	}
	for _, n := range seen[keep:] {
		if !resent[n.ToolCallID] {
			messages = append(messages, n.Message)
		}
	}
	return keep, append(messages, fresh...)
}

// isKept reports whether the history that a failed request brought is still in the
// transcript. The session may have branched since, or gone back from the branch on
// which the request took back results.
func (h *history) isKept(seen []*projections.Node) bool {
	seen = withoutHidden(slices.Clone(seen))
	last := turnStart(h.messages) - 1
	end, length := h.longestMatch(seen, last)
	keep, _ := takeBackResults(seen, h.messages)
	return length == last+1 && (keep == len(seen) || end == len(seen)-1)
}

// checkResults refuses to answer a tool result that no call asked for.
func (st *Step) checkResults(before []*projections.Node, fresh []engine.Message) error {
	unclaimed := map[string]bool{}
	for i := len(fresh) - 1; i >= 0 && fresh[i].Role == engine.RoleToolResult; i-- {
		unclaimed[fresh[i].ToolCallID] = true
	}
	for i := len(before) + len(fresh) - 1; i >= 0 && len(unclaimed) > 0; i-- {
		var calls []engine.Block
		if i < len(before) {
			calls = before[i].ToolCalls()
		} else {
			calls = fresh[i-len(before)].ToolCalls()
		}
		for _, call := range calls {
			delete(unclaimed, call.ID)
		}
	}
	for i, m := range slices.Backward(st.req.history.messages) {
		if len(unclaimed) == 0 {
			break
		}
		if unclaimed[m.ToolCallID] {
			param := st.req.Chat.API.Param(st.req.history.indexes[i], wire.PartCallID)
			return Refuse(CodeInvalid, param, "%s is %q, but this session has no tool call with that id", param, m.ToolCallID)
		}
	}
	return nil
}

// turnStart returns where the last run of user messages starts, or 0.
func turnStart(messages []engine.Message) int {
	i := len(messages)
	for i > 0 && !isUser(messages[i-1]) {
		i--
	}
	for i > 0 && isUser(messages[i-1]) {
		i--
	}
	return i
}

func leadingResults(messages []engine.Message) int {
	n := 0
	for n < len(messages) && messages[n].Role == engine.RoleToolResult {
		n++
	}
	return n
}
