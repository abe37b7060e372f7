package protocol

import (
	"github.com/turnpipe/turnpipe/engine"
)

// Assembled is an assemble result on the wire. Its messages travel as a plan, so
// that its size does not depend on the history's.
type Assembled struct {
	engine.AssembleResult
	Messages []Run `json:"messages"`
}

// Run is either Count entries of the call's context from index From, or a
// message of the engine's own.
type Run struct {
	From    int             `json:"from,omitempty"`
	Count   int             `json:"count,omitempty"`
	Message *engine.Message `json:"message,omitempty"`
	Sources []engine.Source `json:"sources,omitempty"`
}

// compress finds the context's entries in an engine's result.
func compress(result engine.AssembleResult, context []engine.Entry) Assembled {
	if n := len(context); n > 0 && len(result.Messages) == n && &result.Messages[0] == &context[0] {
		return Assembled{AssembleResult: result, Messages: []Run{{Count: n}}}
	}
	runs := []Run{}
	var indexes map[string]int // made only for a result that skips or reorders
	next := 0
	for i := range result.Messages {
		e := &result.Messages[i]
		at, found := next, next < len(context) && context[next].ID == e.ID
		if !found && e.ID != "" {
			if indexes == nil {
				indexes = make(map[string]int, len(context))
				for j := range context {
					indexes[context[j].ID] = j
				}
			}
			at, found = indexes[e.ID]
		}
		switch last := len(runs) - 1; {
		case found && len(e.Sources) == 0 && !e.Equal(context[at].Message):
			runs = append(runs, Run{Message: &e.Message, Sources: e.SourcesForExcerpt()})
		case !found || !e.Equal(context[at].Message):
			runs = append(runs, Run{Message: &e.Message, Sources: e.Sources})
		case last >= 0 && runs[last].Message == nil && at == next:
			runs[last].Count++
		default:
			runs = append(runs, Run{From: at, Count: 1})
		}
		if found {
			next = at + 1
		}
	}
	return Assembled{AssembleResult: result, Messages: runs}
}
