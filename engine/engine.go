package engine

import "context"

// Engine decides what a model sees.
//
// The calls of one session arrive in order, sessions run in parallel, and any
// call can arrive twice. The context of a call ends at its deadline, or when
// the host no longer wants the answer.
type Engine interface {
	// Info describes the engine. It must not change while the engine serves.
	Info() Info
	// Ingest is called for each entry that joins the transcript, in order.
	Ingest(context.Context, IngestParams) (IngestResult, error)
	// Assemble chooses the history for a model call. The host appends the
	// current turn's entries itself.
	Assemble(context.Context, AssembleParams) (AssembleResult, error)
	// Compact makes the context smaller: when the window is full, when the
	// provider reports overflow, or on request.
	Compact(context.Context, CompactParams) (CompactResult, error)
}

// Bootstrapper is an engine that prepares itself when it first meets a session,
// and again when it has missed too many turns to be sent them one by one. It
// reads what it lacks through [Runtime.ReadTranscript].
type Bootstrapper interface {
	Bootstrap(context.Context, BootstrapParams) (BootstrapResult, error)
}

// BatchIngester is an engine that takes a turn's entries in one call, in place
// of [Engine.Ingest].
type BatchIngester interface {
	IngestBatch(context.Context, IngestBatchParams) (IngestBatchResult, error)
}

// TurnCommitter is an engine that takes part in durable turns. CommitTurn is
// one atomic write addressed by the advancement key: it answers [Committed] the
// first time and [Duplicate] ever after.
type TurnCommitter interface {
	CommitTurn(context.Context, CommitTurnParams) (CommitTurnResult, error)
}

// AfterTurner is an engine that is told when a turn is over. The session's next
// Assemble comes after AfterTurn has returned.
type AfterTurner interface {
	AfterTurn(context.Context, AfterTurnParams) (AfterTurnResult, error)
}

// Maintainer is an engine that tends its state after bootstrap, after a turn
// and after a compaction.
type Maintainer interface {
	Maintain(context.Context, MaintainParams) (MaintainResult, error)
}

// LegacyID is the id of the built-in default engine. No other engine may use it.
const LegacyID = "legacy"

// Info is what an engine declares about itself.
type Info struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// OwnsCompaction switches off the host's automatic compaction and its
	// overflow precheck.
	OwnsCompaction bool `json:"ownsCompaction,omitempty"`
	// TranscriptSemantics must be [DurableTurns] for the engine to serve turns.
	TranscriptSemantics TranscriptSemantics `json:"transcriptSemantics,omitzero"`
}

// TranscriptSemantics names the guarantees that an engine keeps.
type TranscriptSemantics struct {
	CurrentTurnFence           string `json:"currentTurnFence,omitempty"`
	TurnAdvancementIdempotency string `json:"turnAdvancementIdempotency,omitempty"`
}

// DurableTurns returns the semantics of an engine that assembles only from what
// came before the current turn, and commits a turn atomically and idempotently.
func DurableTurns() TranscriptSemantics {
	return TranscriptSemantics{
		CurrentTurnFence:           "before-current-turn-entry-v1",
		TurnAdvancementIdempotency: "atomic-idempotent-v1",
	}
}
