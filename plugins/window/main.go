// Window is an example engine: it shows the latest entries that fit, after the
// summary and the pinned ones, and leaves compaction to the host's summariser.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/enginebus"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the running calls
	if err := enginebus.Serve(ctx, &window{}, enginebus.Config{}); err != nil {
		log.Fatal(err)
	}
}

type window struct {
	mu          sync.Mutex
	keys, older map[string]bool
}

func (*window) Info() engine.Info {
	return engine.Info{ID: "window", Name: "Sliding window", TranscriptSemantics: engine.DurableTurns()}
}

func (*window) Ingest(context.Context, engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, nil
}

func (*window) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	cut := transcript.Recent(p.Messages, p.TokenBudget)
	if cut > 0 { // not everything fits, so leave room for what has to stay
		cut = transcript.Recent(p.Messages, p.TokenBudget-engine.TotalTokens(essentials(p.Messages, p.TokenBudget)))
	}
	shown := append(essentials(p.Messages[:cut], p.TokenBudget), p.Messages[cut:]...)
	return engine.AssembleResult{Messages: shown, EstimatedTokens: engine.TotalTokens(shown)}, nil
}

// essentials returns the summary and the pinned entries that fit, each with its whole tool round.
func essentials(entries []engine.Entry, budget int) (kept []engine.Entry) {
	essential := func(e engine.Entry) bool { return e.Pinned || e.Role == engine.RoleCompactionSummary }
	for start, end := 0, 1; end <= len(entries); end++ {
		if round := entries[start:end]; transcript.CanCut(entries, end) {
			if size := engine.TotalTokens(round); size <= budget && slices.ContainsFunc(round, essential) {
				kept, budget = append(kept, round...), budget-size
			}
			start = end
		}
	}
	return kept
}

func (*window) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return p.Runtime.DelegateCompaction(ctx, p)
}

// CommitTurn has no turn to store, so a repeat can do no harm, and only the answer
// needs a memory: that of this worker's last 50,000 keys or more. An older key, or
// one from before a restart, is called committed again. An engine that stores turns
// cannot afford that, and keeps its keys with them, as the ledger example does.
func (w *window) CommitTurn(_ context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.keys[p.AdvancementKey] || w.older[p.AdvancementKey] {
		return engine.CommitTurnResult{Status: engine.Duplicate}, nil
	}
	if w.keys == nil || len(w.keys) == 50_000 {
		w.keys, w.older = map[string]bool{}, w.keys
	}
	w.keys[p.AdvancementKey] = true
	return engine.CommitTurnResult{Status: engine.Committed}, nil
}
