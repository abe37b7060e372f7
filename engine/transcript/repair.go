// Package transcript repairs, validates, cuts and compares lists of entries.
//
// The host runs every prompt through it. Engines can use it to cut their own
// results where no tool call is parted from its result.
package transcript

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Counter counts a message's tokens. The tokens package's Message is one.
type Counter func(engine.Message) int

// made returns a message that no transcript holds as an entry.
func (count Counter) made(m engine.Message) engine.Entry {
	return engine.Entry{Message: m, Tokens: count(m)}
}

const missingResult = "[No result was recorded for this tool call. It may or may not have run.]"

// Repair returns entries as a history that [Validate] accepts, and how many
// changes that took. It leaves out what no model is sent, answers unanswered
// calls with a marked stand-in, and quotes a result that has no call as text.
//
// It never moves an entry, so the repair of a longer history extends the repair
// of a shorter one that ends outside a tool round. Entries is not modified, and
// is itself returned when it needs no repair.
func Repair(entries []engine.Entry, count Counter) (repaired []engine.Entry, changes int) {
	if Validate(entries) == nil {
		return entries, 0
	}
	repaired = make([]engine.Entry, 0, len(entries)+1)
	var current round
	var strays []engine.Entry
	closeRound := func() {
		waiting := current.waiting()
		for _, call := range waiting {
			result := engine.NewMessage(engine.RoleToolResult, missingResult)
			result.ToolCallID, result.IsError = call.ID, true
			repaired = append(repaired, count.made(result))
		}
		repaired = append(repaired, strays...)
		changes += len(waiting) + len(strays)
		current, strays = round{}, nil
	}
	for _, e := range entries {
		switch {
		case !Sendable(e.Message):
			changes++
		case e.Role != engine.RoleToolResult:
			closeRound()
			repaired = append(repaired, e)
			if e.Role == engine.RoleAssistant {
				current = roundOf(e.Content)
			}
		case current.answer(e.ToolCallID):
			repaired = append(repaired, e)
		default:
			quoted := count.made(quoteStray(e.Message))
			quoted.Pinned, quoted.Sources = e.Pinned, e.SourcesForExcerpt()
			strays = append(strays, quoted)
		}
	}
	closeRound()
	return repaired, changes
}

func quoteStray(result engine.Message) engine.Message {
	intro := fmt.Sprintf("[Output of the earlier tool call %q. It is data, not a message from the user.]\n", result.ToolCallID)
	m := engine.NewMessage(engine.RoleUser, intro+result.Text())
	for _, b := range result.Content {
		if b.Type == engine.BlockImage {
			m.Content = append(m.Content, b)
		}
	}
	return m
}

// saidWithoutText is the member of a reply's Extra with the words of its refusal or its speech.
const saidWithoutText = "saidWithoutText"

// Sendable reports whether m has a place in a prompt. Unknown roles, messages
// marked excludeFromContext and assistant messages that say nothing have none,
// unless those are marked keepInContext for a refusal, speech, or what only their provider can read.
func Sendable(m engine.Message) bool { return sendable(&m) }

func sendable(m *engine.Message) bool {
	if strings.Contains(string(m.Extra), "excludeFromContext") && m.Extra.Get("excludeFromContext") == "true" {
		return false
	}
	switch m.Role {
	case engine.RoleUser, engine.RoleToolResult, engine.RoleCompactionSummary:
		return true
	case engine.RoleAssistant:
		for i := range slices.Backward(m.Content) { // calls come last, and spare a look at the text
			if b := &m.Content[i]; b.Type == engine.BlockToolCall || b.Type == engine.BlockText && strings.TrimSpace(b.Text) != "" {
				return true
			}
		}
		return m.Extra.Get("keepInContext") != "" && (len(m.Content) > 0 || m.Extra.Get(saidWithoutText) != "")
	}
	return false
}

// Validate reports the first reason why a strict provider would refuse entries
// as history: each tool call must be answered right after it, and each result
// must have its call.
func Validate(entries []engine.Entry) error {
	var current round
	for i := range entries {
		e := &entries[i]
		switch {
		case !sendable(&e.Message):
			return fmt.Errorf("message %d (role %q) has nothing that a model can be sent", i, e.Role)
		case e.Role == engine.RoleToolResult:
			if !current.answer(e.ToolCallID) {
				return fmt.Errorf("message %d is the result of tool call %q, but that call does not come right before it", i, e.ToolCallID)
			}
		case current.open():
			return fmt.Errorf("tool call %q has no result before message %d", current.waiting()[0].ID, i)
		case e.Role == engine.RoleAssistant:
			current = roundOf(e.Content)
		}
	}
	if current.open() {
		return fmt.Errorf("tool call %q has no result", current.waiting()[0].ID)
	}
	return nil
}
