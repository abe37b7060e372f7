package transcript

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// round pairs one message's tool calls with their results, in any order and in linear time.
type round struct {
	// blocks are the message's, from the first call that no result has answered in order.
	blocks []engine.Block
	// unanswered counts those calls by id, once a result has come out of order.
	unanswered map[string]int
}

// roundOf begins the round of the calls among blocks.
func roundOf(blocks []engine.Block) round {
	for len(blocks) > 0 && blocks[0].Type != engine.BlockToolCall {
		blocks = blocks[1:]
	}
	return round{blocks: blocks}
}

func (r *round) calls() []engine.Block { return engine.Message{Content: r.blocks}.ToolCalls() }

// answer takes the first waiting call with that id, and reports whether there was one.
func (r *round) answer(id string) bool {
	if r.unanswered == nil {
		if len(r.blocks) > 0 && r.blocks[0].ID == id {
			*r = roundOf(r.blocks[1:])
			return true
		}
		r.unanswered = make(map[string]int, len(r.blocks))
		for _, call := range r.calls() {
			r.unanswered[call.ID]++
		}
	}
	left, waits := r.unanswered[id]
	if left > 1 {
		r.unanswered[id]--
	} else {
		delete(r.unanswered, id)
	}
	return waits
}

// open reports whether a call still waits.
func (r *round) open() bool {
	if r.unanswered == nil {
		return len(r.blocks) > 0
	}
	return len(r.unanswered) > 0
}

// waiting returns the calls that have no result, in their order.
func (r *round) waiting() (calls []engine.Block) {
	if r.unanswered == nil {
		return r.calls()
	}
	later := map[string]int{}
	for _, call := range slices.Backward(r.calls()) {
		if later[call.ID] < r.unanswered[call.ID] {
			later[call.ID]++
			calls = append(calls, call)
		}
	}
	slices.Reverse(calls)
	return calls
}
