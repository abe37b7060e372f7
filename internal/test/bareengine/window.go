package bareengine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

// Flaw is a way to break the contract.
type Flaw int

const (
	// None keeps the contract.
	None Flaw = iota
	// NoSemantics declares no transcript semantics.
	NoSemantics
	// CommitNotIdempotent answers "committed" every time.
	CommitNotIdempotent
	// OverBudget declares that it owns compaction, and ignores the budget.
	OverBudget
	// SplitsToolPairs keeps tool results without the calls that they answer.
	SplitsToolPairs
	// CompactDoesNothing passes everything through, and compacts nothing.
	CompactDoesNothing
)

func info(id string, flaw Flaw) object {
	info := object{"id": id, "name": "Bare window", "version": "1", "ownsCompaction": flaw == OverBudget}
	if flaw != NoSemantics {
		info["transcriptSemantics"] = object{
			"currentTurnFence":           "before-current-turn-entry-v1",
			"turnAdvancementIdempotency": "atomic-idempotent-v1",
		}
	}
	return info
}

// window shows the model the latest entries that fit, and delegates compaction.
type window struct {
	flaw Flaw
	// commits holds a digest for each advancement key. A real engine keeps it on disk.
	commits sync.Map
}

func (w *window) methods() map[string]method {
	return map[string]method{"ingest": w.ingest, "assemble": w.assemble, "compact": w.compact, "commitTurn": w.commitTurn}
}

func (*window) ingest(context.Context, *call) (any, error) { return object{"ingested": false}, nil }

func (w *window) assemble(ctx context.Context, c *call) (any, error) {
	var params struct{ TokenBudget int }
	if err := json.Unmarshal(c.Params, &params); err != nil {
		return nil, err
	}
	entries, err := c.entries(ctx)
	if err != nil {
		return nil, err
	}
	kept := slices.Repeat([]bool{true}, len(entries))
	if w.flaw != OverBudget && w.flaw != CompactDoesNothing {
		kept = choose(entries, params.TokenBudget)
	}
	if w.flaw == SplitsToolPairs {
		for i := 1; i < len(entries); i++ {
			kept[i-1] = kept[i-1] && !entries[i].isToolResult()
		}
	}
	ranges, tokens := []*span{}, 0
	for i, e := range entries {
		if !kept[i] {
			continue
		}
		if i == 0 || !kept[i-1] {
			ranges = append(ranges, &span{From: i})
		}
		ranges[len(ranges)-1].Count++
		tokens += e.Tokens
	}
	return object{"messages": ranges, "estimatedTokens": tokens}, nil
}

type span struct {
	From  int `json:"from"`
	Count int `json:"count"`
}

func (e entry) isToolResult() bool { return e.Message.Role == "toolResult" }

// step is an entry with the tool results that follow it: they stay or go together.
type step struct {
	span
	tokens int
	// favoured steps get their room first.
	favoured bool
}

func stepsOf(entries []entry) (steps []step) {
	for i, e := range entries {
		if i == 0 || !e.isToolResult() {
			steps = append(steps, step{span: span{From: i}})
		}
		s := &steps[len(steps)-1]
		s.Count, s.tokens = s.Count+1, s.tokens+e.Tokens
		s.favoured = s.favoured || e.Pinned || e.Message.Role == "compactionSummary"
	}
	return steps
}

// choose keeps the summary and the pinned entries, and then the latest, while they fit.
func choose(entries []entry, budget int) []bool {
	kept, steps := make([]bool, len(entries)), stepsOf(entries)
	keep := func(s step) bool {
		if s.tokens > budget {
			return false
		}
		budget -= s.tokens
		for i := range s.Count {
			kept[s.From+i] = true
		}
		return true
	}
	for _, s := range steps {
		if s.favoured {
			keep(s)
		}
	}
	for _, s := range slices.Backward(steps) {
		if !s.favoured && !keep(s) {
			break
		}
	}
	return kept
}

func (w *window) compact(ctx context.Context, c *call) (any, error) {
	if w.flaw == CompactDoesNothing {
		return object{"ok": true, "compacted": false}, nil
	}
	var result json.RawMessage
	err := c.request(ctx, "compact", c.Params, &result)
	return result, err
}

func (w *window) commitTurn(_ context.Context, c *call) (any, error) {
	var params struct {
		AdvancementKey string
		Messages       json.RawMessage
	}
	if err := json.Unmarshal(c.Params, &params); err != nil {
		return nil, err
	}
	digest := sha256.Sum256(params.Messages)
	switch earlier, repeated := w.commits.LoadOrStore(params.AdvancementKey, digest); {
	case !repeated || w.flaw == CommitNotIdempotent:
		return object{"status": "committed"}, nil
	case earlier != digest:
		return nil, fmt.Errorf("the key %q was committed with other content", params.AdvancementKey)
	}
	return object{"status": "duplicate"}, nil
}
