package recall

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/turnpipe/turnpipe/engine"
)

// ID is the engine's id, unless its [Config] gives another.
const ID = "recall"

// Config shapes an engine. The zero value gives the defaults.
type Config struct {
	ID string
	// IndexBytes bounds the memory of all sessions' indexes, but for the one last used.
	// Zero means 256 MiB.
	IndexBytes int
	// Logger is told when a prompt could not wait for its index. Nil means slog's default.
	Logger *slog.Logger
}

// New returns the engine, for a gateway to build in or for [enginebus.Serve].
func New(cfg Config) engine.Engine {
	return &recall{id: cmp.Or(cfg.ID, ID), sessions: newSessions(cmp.Or(cfg.IndexBytes, 256<<20)), logger: cmp.Or(cfg.Logger, slog.Default())}
}

type recall struct {
	id       string
	sessions *sessions
	logger   *slog.Logger
}

func (r *recall) Info() engine.Info {
	return engine.Info{
		ID: r.id, Name: "Recall", Version: "2", OwnsCompaction: true, ShapesOpenTurn: true, Tools: tools,
		TranscriptSemantics: engine.DurableTurns(), TurnMaintenanceMode: engine.Background,
		AcceptedHostParams: []engine.HostParam{engine.ParamPrompt, engine.ParamRuntimeContext},
	}
}

// Borrows implements [engine.Borrower].
func (*recall) Borrows() {}

// Entries reach the index through the cursor alone, which also tells of branches and
// rewrites. So the calls that bring them have nothing to store.

func (r *recall) Bootstrap(context.Context, engine.BootstrapParams) (engine.BootstrapResult, error) {
	return engine.BootstrapResult{Bootstrapped: true}, nil
}

func (r *recall) Ingest(context.Context, engine.IngestParams) (engine.IngestResult, error) {
	return engine.IngestResult{}, nil
}

func (r *recall) IngestBatch(context.Context, engine.IngestBatchParams) (engine.IngestBatchResult, error) {
	return engine.IngestBatchResult{}, nil
}

// CommitTurn changes nothing that a second delivery could double. The host keeps the keys, so every worker answers alike.
func (r *recall) CommitTurn(ctx context.Context, p engine.CommitTurnParams) (engine.CommitTurnResult, error) {
	claimer, can := p.Runtime.(engine.Claimer)
	if !can {
		return engine.CommitTurnResult{}, errors.New("the host's runtime keeps no advancement keys")
	}
	return claimer.ClaimTurn(ctx, engine.ClaimRequest{AdvancementKey: p.AdvancementKey})
}

func (r *recall) OnSessionDeleted(_ context.Context, p engine.SessionDeletedParams) error {
	r.sessions.drop(p.SessionID)
	return nil
}
