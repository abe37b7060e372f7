package engine

// BootstrapParams are the arguments of [Bootstrapper.Bootstrap].
type BootstrapParams struct {
	Call
}

// BootstrapResult is the answer of [Bootstrapper.Bootstrap].
type BootstrapResult struct {
	Bootstrapped     bool   `json:"bootstrapped"`
	ImportedMessages int    `json:"importedMessages,omitempty"`
	Reason           string `json:"reason,omitempty"`
}

// IngestParams are the arguments of [Engine.Ingest].
type IngestParams struct {
	Call
	Message     Entry `json:"message"`
	IsHeartbeat bool  `json:"isHeartbeat,omitempty"`
}

// IngestResult is the answer of [Engine.Ingest].
type IngestResult struct {
	Ingested bool `json:"ingested"`
}

// IngestBatchParams are the arguments of [BatchIngester.IngestBatch].
type IngestBatchParams struct {
	Call
	Messages    []Entry `json:"messages"`
	IsHeartbeat bool    `json:"isHeartbeat,omitempty"`
}

// IngestBatchResult is the answer of [BatchIngester.IngestBatch].
type IngestBatchResult struct {
	IngestedCount int `json:"ingestedCount"`
}

// AssembleParams are the arguments of [Engine.Assemble].
type AssembleParams struct {
	Call
	// Messages is the context before the current turn: the latest compaction's
	// summary, the pinned entries it covers, and everything after it. The
	// slice is the engine's to change.
	Messages []Entry `json:"-"`
	// OpenTurnMessageCount is 0 unless the engine has [Info.ShapesOpenTurn]. Messages then goes on with that
	// many entries of the current turn: all that come before its latest step, which the host appends. The
	// user's messages among them reach the model as they are, whatever the result holds.
	OpenTurnMessageCount int `json:"openTurnMessageCount,omitempty"`
	// TokenBudget is what is left once the system prompt, the tools and all that
	// the host appends are counted. A SystemPromptAddition comes out of it too.
	TokenBudget int `json:"tokenBudget"`
	// WorkingTokens is the size that the operator wants the whole conversation kept under, with what the host
	// appends: the compaction threshold, less the system prompt and the tools. It does not follow the
	// size of each step, as TokenBudget does, and moves only a little as the host learns how the model counts.
	WorkingTokens  int      `json:"workingTokens,omitempty"`
	AvailableTools []string `json:"availableTools,omitempty"`
	Model          string   `json:"model,omitempty"`
	// Prompt is the text of the user's current message.
	Prompt string `json:"prompt,omitempty"`
}

// AssembleResult is the answer of [Engine.Assemble].
type AssembleResult struct {
	// Messages is the history to send, in order: entries as given, changed
	// copies of them, and messages of the engine's own.
	Messages        []Entry `json:"-"`
	EstimatedTokens int     `json:"estimatedTokens"`
	// SystemPromptAddition is put before the system prompt.
	SystemPromptAddition string          `json:"systemPromptAddition,omitempty"`
	PromptAuthority      PromptAuthority `json:"promptAuthority,omitempty"`
	ContextProjection    Projection      `json:"contextProjection,omitzero"`
}

// PromptAuthority says which estimate the host's overflow precheck trusts.
type PromptAuthority string

const (
	// AuthorityAssembled is the default. It trusts the estimate of the result.
	AuthorityAssembled PromptAuthority = "assembled"
	// AuthorityPreassembly also counts the whole context, and keeps the precheck
	// on for an engine that owns compaction.
	AuthorityPreassembly PromptAuthority = "preassembly_may_overflow"
)

// Projection tells a backend that keeps its own thread when to send the context
// again. Other backends send it with every call.
type Projection struct {
	Mode ProjectionMode `json:"mode"`
	// Epoch changes when the thread has to start again.
	Epoch       string `json:"epoch,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// ProjectionMode says how often a context is sent.
type ProjectionMode string

// The modes of a [Projection].
const (
	ProjectPerTurn         ProjectionMode = "per_turn"
	ProjectThreadBootstrap ProjectionMode = "thread_bootstrap"
)

// CompactionTarget says why a compaction has to reach its budget.
type CompactionTarget string

const (
	// TargetBudget means the prompt does not fit the model otherwise.
	TargetBudget CompactionTarget = "budget"
	// TargetThreshold means the user asked, or the user's threshold was passed.
	TargetThreshold CompactionTarget = "threshold"
)

// CompactParams are the arguments of [Engine.Compact].
type CompactParams struct {
	Call
	// TokenBudget is what the history has to fit into afterwards.
	TokenBudget       int              `json:"tokenBudget,omitempty"`
	CurrentTokenCount int              `json:"currentTokenCount,omitempty"`
	CompactionTarget  CompactionTarget `json:"compactionTarget,omitempty"`
	// Force asks for a compaction even if the history seems to fit.
	Force bool `json:"force,omitempty"`
	// CustomInstructions is the focus that the user gave.
	CustomInstructions string `json:"customInstructions,omitempty"`
	// Written is for an engine to set when it delegates: a summary of its own, for the host
	// to record as it is. That is how maintenance compacts beside the session's turns.
	Written *Compaction `json:"written,omitempty"`
}

// CompactResult is the answer of [Engine.Compact].
type CompactResult struct {
	// OK is false when compaction was tried and failed. Reason says why.
	OK        bool        `json:"ok"`
	Compacted bool        `json:"compacted"`
	Reason    string      `json:"reason,omitempty"`
	Result    *Compaction `json:"result,omitempty"`
}

// Compaction describes a compaction. If it has a summary, the host records it,
// and later calls see it in place of the entries before FirstKeptEntryID.
type Compaction struct {
	Summary string `json:"summary,omitempty"`
	// FirstKeptEntryID is empty when the summary covers every entry.
	FirstKeptEntryID string `json:"firstKeptEntryId,omitempty"`
	TokensBefore     int    `json:"tokensBefore"`
	TokensAfter      int    `json:"tokensAfter,omitempty"`
	// SessionID, if set, is the id that this engine's later calls for the session
	// carry. The engine must make it unique, in at most 128 bytes.
	SessionID string `json:"sessionId,omitempty"`
	// Details go to whoever asked for the compaction.
	Details JSON `json:"details,omitempty"`
}

// CommitTurnParams are the arguments of [TurnCommitter.CommitTurn].
type CommitTurnParams struct {
	Call
	// AdvancementKey is the same for every delivery of one turn, and differs
	// between turns and between sessions.
	AdvancementKey string `json:"advancementKey"`
	// Admission and Terminal are the turn's first and last entry.
	Admission Anchor `json:"admission"`
	Terminal  Anchor `json:"terminal"`
	// Messages holds the turn's entries and nothing earlier.
	Messages    []Entry `json:"messages"`
	IsHeartbeat bool    `json:"isHeartbeat,omitempty"`
}

// Anchor places an entry in the transcript.
type Anchor struct {
	EntryID string `json:"entryId"`
	// ParentID is the entry before it. A parent that is not the last entry an
	// engine has seen means that the session branched.
	ParentID string `json:"effectiveParentId,omitempty"`
	// Position counts from 0 on the entry's branch.
	Position int `json:"activeMessagePosition"`
}

// CommitStatus says whether a commit was the first under its key.
type CommitStatus string

// The answers to a commit.
const (
	Committed CommitStatus = "committed"
	Duplicate CommitStatus = "duplicate"
)

// CommitTurnResult is the answer of [TurnCommitter.CommitTurn].
type CommitTurnResult struct {
	Status CommitStatus `json:"status"`
}

// AfterTurnParams are the arguments of [AfterTurner.AfterTurn].
type AfterTurnParams struct {
	Call
	// Messages is the context as the next Assemble will get it.
	Messages []Entry `json:"-"`
	// PrePromptMessageCount is how many of Messages came before the turn.
	PrePromptMessageCount int  `json:"prePromptMessageCount"`
	TokenBudget           int  `json:"tokenBudget,omitempty"`
	IsHeartbeat           bool `json:"isHeartbeat,omitempty"`
}

// AfterTurnResult is the answer of [AfterTurner.AfterTurn].
type AfterTurnResult struct {
	// QueueCompaction asks for a call to Compact, which the reply does not wait for.
	QueueCompaction bool `json:"queueCompaction,omitempty"`
}

// MaintainParams are the arguments of [Maintainer.Maintain].
type MaintainParams struct {
	Call
}

// MaintainResult is the answer of [Maintainer.Maintain], and of a rewrite.
type MaintainResult struct {
	Changed          bool   `json:"changed"`
	BytesFreed       int    `json:"bytesFreed"`
	RewrittenEntries int    `json:"rewrittenEntries"`
	Reason           string `json:"reason,omitempty"`
}

// SessionDeletedParams are the arguments of [Forgetter.OnSessionDeleted]. The call
// has no session key. Like a rollback and the end of a child, it has no use of its runtime.
type SessionDeletedParams struct {
	Call
}
