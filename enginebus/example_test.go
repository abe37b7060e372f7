package enginebus_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/enginebus"
)

// passThrough shows the model everything, and leaves compaction to the host. To serve
// turns it would also declare [engine.DurableTurns] and be an [engine.TurnCommitter].
type passThrough struct{}

func (passThrough) Info() engine.Info { return engine.Info{ID: "pass-through", Name: "Pass-through"} }

func (passThrough) Ingest(context.Context, engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, nil
}

func (passThrough) Assemble(_ context.Context, p engine.AssembleParams) (engine.AssembleResult, error) {
	return engine.AssembleResult{Messages: p.Messages, EstimatedTokens: engine.TotalTokens(p.Messages)}, nil
}

func (passThrough) Compact(ctx context.Context, p engine.CompactParams) (engine.CompactResult, error) {
	return p.Runtime.DelegateCompaction(ctx, p)
}

// This is the whole main function of an engine. Ctrl-C drains it.
func ExampleServe() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := enginebus.Serve(ctx, passThrough{}, enginebus.Config{})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
