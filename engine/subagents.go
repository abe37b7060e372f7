package engine

// ContextMode says what a child session starts with.
type ContextMode string

const (
	// Isolated starts the child empty.
	Isolated ContextMode = "isolated"
	// Fork starts it with its parent's transcript, under the same entry ids.
	Fork ContextMode = "fork"
)

// Subagent names a child session and its parent. A key is empty once its session has been erased.
type Subagent struct {
	ParentSessionKey string `json:"parentSessionKey,omitempty"`
	ChildSessionKey  string `json:"childSessionKey"`
	ParentSessionID  string `json:"parentSessionId"`
	ChildSessionID   string `json:"childSessionId"`
}

// SubagentSpawnParams are the arguments of [SubagentPreparer.PrepareSubagentSpawn].
// The call is one of the parent's.
type SubagentSpawnParams struct {
	Call
	Subagent
	ContextMode ContextMode `json:"contextMode"`
	// TTLMillis is the child's time to live, or 0 if it has none.
	TTLMillis int64 `json:"ttlMs,omitempty"`
}

// SubagentPreparation is the answer of [SubagentPreparer.PrepareSubagentSpawn].
type SubagentPreparation struct {
	// Rollback is a token of at most 4 KiB, or empty if there is nothing to undo. It
	// may come back to another worker, or after a restart.
	Rollback string `json:"rollback,omitempty"`
}

// SubagentRollbackParams are the arguments of [SubagentPreparer.RollbackSubagentSpawn].
type SubagentRollbackParams struct {
	Call
	Subagent
	Rollback string `json:"rollback"`
}

// SubagentEndedParams are the arguments of [SubagentWatcher.OnSubagentEnded].
type SubagentEndedParams struct {
	Call
	Subagent
	Reason EndReason `json:"reason"`
}

// EndReason says why a child session ended.
type EndReason string

// The reasons. A child is swept when its time to live runs out, and released when
// its parent lets it go or is deleted.
const (
	EndCompleted EndReason = "completed"
	EndDeleted   EndReason = "deleted"
	EndReleased  EndReason = "released"
	EndSwept     EndReason = "swept"
)
