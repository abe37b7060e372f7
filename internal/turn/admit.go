package turn

import (
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// admission is what a request does to a session before its model call.
type admission struct {
	// changes alter the transcript: they accept an abandoned turn, branch, and
	// commit history that the request brought.
	changes []events.Event
	// branch is set if one of them is a branch.
	branch *events.Branched
	// admitted adds to earlier, which is what stays of the open turn.
	admitted *events.Admitted
	earlier  []engine.Entry
}

// admit sorts a request's messages into known history, new history and the turn.
// A retry is a request whose key was admitted before and got no reply.
func (st *Step) admit(s *projections.Session, retry bool) (admission, error) {
	messages := st.req.Chat.Messages
	if messages[len(messages)-1].Role == engine.RoleAssistant {
		param := st.param(len(messages)-1, "role")
		return admission{}, Refuse(CodeInvalid, param,
			"%s is assistant, so there is nothing to answer: end with a user or tool message", param)
	}
	// The client has seen the open turn only as far as the model's last reply.
	seen := slices.Concat(s.Path, s.Open.Nodes[:s.Open.Answered])
	stored := make([]transcript.Fingerprint, len(seen))
	for i, n := range seen {
		stored[i] = n.Print
	}
	fit, err := align(stored, messages, st.req.History)
	if (err != nil || fit.keep < len(seen)) && slices.ContainsFunc(seen, func(n *projections.Node) bool { return n.Rewritten }) {
		// A client that has read the transcript back knows the rewritten entries instead.
		if refit, refitErr := align(currentPrints(seen), messages, st.req.History); refitErr == nil && (err != nil || refit.keep > fit.keep) {
			fit, err = refit, nil
		}
	}
	if err != nil {
		return admission{}, err
	}
	fresh := messages[fit.from:]
	if fit.from == 0 && fit.keep > 0 {
		if retry && isKept(seen, stored, fresh) {
			fresh = fresh[turnStart(fresh):] // what came before was accepted the first time
		}
		fit.keep, fresh = takeBackResults(seen, fresh)
	}
	if err := st.checkResults(seen[:fit.keep], fresh); err != nil {
		return admission{}, err
	}

	a := admission{admitted: &events.Admitted{Holder: st.env.Holder, Key: st.req.Key, Digest: st.digest, Heartbeat: st.req.Heartbeat}}
	length := fit.keep
	switch {
	case fit.keep < len(seen):
		a.branch = &events.Branched{Length: fit.keep, Reason: events.BranchDiverged}
		if fit.keep > 0 {
			a.branch.Leaf = seen[fit.keep-1].ID
		}
		a.changes = append(Abandon(s, st.env, st.engine.Selected), st.env.Event(a.branch))
	case s.Turn.ID != "":
		user := slices.IndexFunc(fresh, isUser)
		if user < 0 {
			a.admitted.Replaces, a.admitted.Entries = st.continueTurn(s, fresh, fit.from > 0)
			a.earlier = projections.Entries(s.Open.Nodes[:len(s.Open.Nodes)-a.admitted.Replaces])
			return a, nil
		}
		replaces, entries := st.continueTurn(s, fresh[:user], fit.from > 0)
		abandoned := accept(s, replaces, entries, events.CommitAbandoned, st.engine.Selected)
		a.changes, length, fresh = []events.Event{st.env.Event(abandoned)}, abandoned.Length, fresh[user:]
	}
	start := turnStart(fresh)
	if start > 0 {
		a.changes = append(a.changes, st.env.Event(&events.Committed{
			Entries: st.env.entries(fresh[:start]...), Length: length + start,
			Reason: events.CommitHistory, Owes: st.engine.Selected,
		}))
	}
	a.admitted.Entries = st.env.entries(fresh[start:]...)
	return a, nil
}

func currentPrints(nodes []*projections.Node) []transcript.Fingerprint {
	prints := make([]transcript.Fingerprint, len(nodes))
	for i, n := range nodes {
		if prints[i] = n.Print; n.Rewritten {
			prints[i] = transcript.FingerprintOf(n.Message)
		}
	}
	return prints
}

// continueTurn merges new messages with the tool results of a step that failed.
// Those tools did run, so their results stay, unless the client sends them again
// or shows by its own history that it does not have them.
func (st *Step) continueTurn(s *projections.Session, fresh []engine.Message, sentHistory bool) (replaces int, entries []engine.Entry) {
	unanswered := s.Open.Nodes[s.Open.Answered:]
	resent := map[string]bool{}
	for _, m := range fresh {
		resent[m.ToolCallID] = true
	}
	var kept []engine.Message
	for _, n := range unanswered {
		if !sentHistory && n.Role == engine.RoleToolResult && !resent[n.ToolCallID] {
			kept = append(kept, n.Message)
		}
	}
	if len(kept) == len(unanswered) {
		return 0, st.env.entries(fresh...)
	}
	return len(unanswered), st.env.entries(append(kept, fresh...)...)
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
func isKept(seen []*projections.Node, stored []transcript.Fingerprint, fresh []engine.Message) bool {
	history := fingerprints(fresh[:turnStart(fresh)])
	if keep, _ := takeBackResults(seen, fresh); keep < len(seen) || len(history) == 0 {
		return hasSuffix(stored, history)
	}
	return endOfLast(stored, history) > 0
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
	for i, m := range slices.Backward(st.req.Chat.Messages) {
		if len(unclaimed) == 0 {
			break
		}
		if unclaimed[m.ToolCallID] {
			param := st.param(i, "tool_call_id")
			return Refuse(CodeInvalid, param, "%s is %q, but this session has no tool call with that id", param, m.ToolCallID)
		}
	}
	return nil
}

func (st *Step) param(i int, field string) string {
	return fmt.Sprintf("messages[%d].%s", st.req.Chat.Indexes[i], field)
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

func isUser(m engine.Message) bool { return m.Role == engine.RoleUser }
