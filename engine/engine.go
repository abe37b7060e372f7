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

// SubagentPreparer is an engine that prepares for a child session before that
// starts. If the start then fails, the host hands back the preparation's token.
type SubagentPreparer interface {
	PrepareSubagentSpawn(context.Context, SubagentSpawnParams) (SubagentPreparation, error)
	RollbackSubagentSpawn(context.Context, SubagentRollbackParams) error
}

// SubagentWatcher is an engine that is told when a child session ends.
type SubagentWatcher interface {
	OnSubagentEnded(context.Context, SubagentEndedParams) error
}

// Forgetter is an engine that drops what it has stored of a deleted session. It is
// owed the call even if it is offline or no longer selected at the time.
type Forgetter interface {
	OnSessionDeleted(context.Context, SessionDeletedParams) error
}

// Disposer is an engine or a memory plugin with something to close. Dispose is
// called once, after its running calls and leases have ended or run out of time.
type Disposer interface {
	Dispose(context.Context) error
}

// Borrower is an engine that changes no entry and no slice that it is given, by a call or by
// its runtime. So it is lent the host's own, or its worker's, in place of a copy for each call.
// An engine that embeds a Borrower is one too.
type Borrower interface {
	// Borrows is only a mark, and is never called.
	Borrows()
}
