// Package legacy is the default engine and the built-in summariser.
//
// The engine keeps no state and adds nothing to a prompt, which is what makes it
// safe to fall back on at any moment.
package legacy

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
)

// Engine passes the context through, and compacts with the built-in summariser.
type Engine struct{}

// Info implements [engine.Engine].
func (Engine) Info() engine.Info {
	return engine.Info{
		ID: engine.LegacyID, Name: "Legacy", TranscriptSemantics: engine.DurableTurns(), AcceptedHostParams: []engine.HostParam{},
	}
}

// Ingest does nothing: the host's transcript is all the state there is.
func (Engine) Ingest(context.Context, engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, nil
}

// IngestBatch does nothing, in one call a turn.
func (Engine) IngestBatch(context.Context, engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	return engine.IngestBatchResult{}, nil
}

// Assemble returns the context as it is. The host repairs it and limits it.
func (Engine) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return engine.AssembleResult{Messages: p.Messages, EstimatedTokens: engine.TotalTokens(p.Messages)}, nil
}

// Compact delegates to the built-in summariser.
func (Engine) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return p.Runtime.DelegateCompaction(ctx, p)
}

// AfterTurn does nothing.
func (Engine) AfterTurn(context.Context, engine.AfterTurnParams) (engine.AfterTurnResult, error) {
	return engine.AfterTurnResult{}, nil
}
