package importer

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// joinSplitReplies makes one reply of assistant messages in a row, where the results after the last
// answer an earlier one too. Some tools write each of a reply's calls as a message.
func joinSplitReplies(items []turn.Item) []turn.Item {
	summarised := map[string]bool{}
	for _, item := range items {
		summarised[item.Through] = true
	}
	// run holds the places of the latest replies in a row, and callers the index in it of each call's.
	var run []int
	var callers map[string]int
	first, answered := 0, false
	end := func() {
		if first < len(run)-1 {
			joinReply(items, run[first:])
		}
		run, callers, answered = nil, map[string]int{}, false
	}
	for i, item := range items {
		switch m := item.Message; {
		case !item.IsMessage():
		case m.Role == engine.RoleToolResult:
			if caller, called := callers[m.ToolCallID]; called {
				first = min(first, caller)
			}
			answered = true
		case m.Role == engine.RoleAssistant:
			// A summary that ends at a message needs that to stay one.
			if answered || len(run) == 0 || summarised[items[run[len(run)-1]].ID] {
				end()
			}
			for _, call := range m.ToolCalls() {
				callers[call.ID] = len(run)
			}
			first, run = len(run), append(run, i)
		default:
			end()
		}
	}
	end()
	return slices.DeleteFunc(items, func(item turn.Item) bool { return item.ID == "" })
}

// joinReply puts all the blocks in the last of the messages at those places, and clears the others.
// It has the last one's id, so a session that imported the file before that came moves to a new branch.
func joinReply(items []turn.Item, places []int) {
	var blocks []engine.Block
	var earlier []engine.JSON
	for _, i := range places[:len(places)-1] {
		m := items[i].Message
		blocks, items[i] = append(blocks, m.Content...), turn.Item{}
		if m.Extra != "" {
			earlier = append(earlier, m.Extra)
		}
	}
	last := &items[places[len(places)-1]].Message
	*last = engine.Message{
		Role: last.Role, Name: last.Name, Timestamp: last.Timestamp, Content: append(blocks, last.Content...),
		Extra: last.Extra.With("joined", wire.ArrayOrAbsent(earlier)),
	}
}
