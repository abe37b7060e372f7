package turn

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// An interjection is user text that comes right after all the results that the model waits for: an agent's
// reminder, a tool's image, or a word from the user. The tool loop goes on, and so does the turn. If it ended there, its
// request and the results that the model has yet to see would be history, which a summary may replace.
//
// A turn's user messages are never cut, so they cannot pile up for ever. An interjection begins a new turn once
// the earlier ones take a share of the window, or if the turn would not fit with it.

// interjectionShare is that share, as a divisor.
const interjectionShare = 8

// goesOn reports whether messages, which are one turn's so far, stay one turn with each interjection among them.
// Count gives the size of message i.
func (a *admitter) goesOn(messages []engine.Message, count func(i int) int) bool {
	earlier, latest := 0, 0
	for i, m := range messages {
		switch {
		case !isUser(m):
			earlier, latest = earlier+latest, 0
		case latest > 0:
			latest += count(i)
		case i == 0 || isUser(messages[i-1]): // the request
		case a.mayInterject && endsAnsweredRound(messages[:i]):
			latest = max(1, count(i))
		default:
			return false
		}
	}
	a.interjected = earlier+latest > 0 && earlier <= a.limits.Window/interjectionShare
	return a.interjected
}

// interjects reports whether the new messages, which have some of the user's, go on with the open turn.
func (a *admitter) interjects() bool {
	open := a.s.Open.Nodes[:a.s.Open.Answered]
	messages := make([]engine.Message, 0, len(open)+len(a.fresh))
	for _, n := range open {
		messages = append(messages, n.Message)
	}
	return a.s.Stopped == nil && a.goesOn(append(messages, a.fresh...), func(i int) int {
		if i < len(open) {
			return open[i].Tokens
		}
		return tokens.Message(a.fresh[i-len(open)])
	})
}

// newTurnStart is [turnStart] for the new messages, but goes back over interjections in a history.
func (a *admitter) newTurnStart() int {
	last := turnStart(a.fresh)
	start := last
	for a.sentHistory && start > 0 && endsAnsweredRound(a.fresh[:start]) {
		start = turnStart(a.fresh[:start])
	}
	if start < last && a.goesOn(a.fresh[start:], func(i int) int { return tokens.Message(a.fresh[start+i]) }) {
		return start
	}
	return last
}

// endsAnsweredRound reports whether messages end with a reply, and a result for each of its calls.
func endsAnsweredRound(messages []engine.Message) bool {
	answered, at := map[string]bool{}, len(messages)-1
	for ; at >= 0 && messages[at].Role == engine.RoleToolResult; at-- {
		answered[messages[at].ToolCallID] = true
	}
	return at >= 0 && len(answered) > 0 && !slices.ContainsFunc(messages[at].ToolCalls(), func(call engine.Block) bool { return !answered[call.ID] })
}

// Continues reports whether a request ends with tool results, but for an interjection.
func (r Request) Continues() bool {
	for _, m := range slices.Backward(r.Chat.Messages) {
		if !isUser(m) {
			return m.Role == engine.RoleToolResult
		}
	}
	return false
}
