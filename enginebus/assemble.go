package enginebus

import (
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
)

// maxAddedMessages bounds how much longer than its context a result may be.
const maxAddedMessages = 10_000

// assembled is an assemble result on the wire. Its messages travel as a plan, so
// that its size does not depend on the history's.
type assembled struct {
	engine.AssembleResult
	Messages []run `json:"messages"`
}

// run is either Count entries of the call's context from index From, or a
// message of the engine's own.
type run struct {
	From    int             `json:"from,omitempty"`
	Count   int             `json:"count,omitempty"`
	Message *engine.Message `json:"message,omitempty"`
}

// compress finds the context's entries in an engine's result.
func compress(result engine.AssembleResult, context []engine.Entry) assembled {
	if n := len(context); n > 0 && len(result.Messages) == n && &result.Messages[0] == &context[0] {
		return assembled{AssembleResult: result, Messages: []run{{Count: n}}}
	}
	runs := []run{}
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
		case !found || !e.Equal(context[at].Message):
			runs = append(runs, run{Message: &e.Message})
		case last >= 0 && runs[last].Message == nil && at == next:
			runs[last].Count++
		default:
			runs = append(runs, run{From: at, Count: 1})
		}
		if found {
			next = at + 1
		}
	}
	return assembled{AssembleResult: result, Messages: runs}
}

// expand undoes compress, trusting nothing. The result may share context's memory.
func (a assembled) expand(context []engine.Entry, maxAddedBytes int) (engine.AssembleResult, error) {
	result := a.AssembleResult
	switch {
	case a.Messages == nil:
		return result, errors.New(`invalid result: it has no "messages" array`)
	case a.EstimatedTokens < 0:
		return result, errors.New(`invalid result: "estimatedTokens" is negative`)
	}
	// A result that only moves forward through the context cannot outgrow it. One
	// that goes back can repeat a large entry, so what it repeats is weighed.
	next := 0
	for i, r := range a.Messages {
		switch {
		case len(result.Messages)+max(r.Count, 1) > len(context)+maxAddedMessages:
			return result, fmt.Errorf("invalid result: it adds more than %d messages", maxAddedMessages)
		case r.Message != nil:
			result.Messages = append(result.Messages, tokens.Entry(*r.Message))
		case r.From < 0 || r.Count < 1 || r.Count > len(context)-r.From:
			return result, fmt.Errorf("invalid result: messages[%d] is neither a message nor a range of the context's %d entries", i, len(context))
		case i == 0:
			result.Messages = context[r.From : r.From+r.Count : r.From+r.Count]
		default:
			result.Messages = append(result.Messages, context[r.From:r.From+r.Count]...)
		}
		if r.Message == nil {
			for j := r.From; j < min(next, r.From+r.Count); j++ {
				maxAddedBytes -= context[j].Size()
			}
			if next = max(next, r.From+r.Count); maxAddedBytes < 0 {
				return result, errors.New("invalid result: the entries that it repeats or reorders are past the size limit")
			}
		}
	}
	return result, nil
}
