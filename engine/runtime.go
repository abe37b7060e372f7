package engine

import (
	"context"
	"errors"
)

// Runtime is what the host lends an engine with a call. It reaches only that
// call's session, and returns [ErrLeaseEnded] once its lease is over. That is when
// the call returns, unless the call is part of a compaction on request or of
// background maintenance: then it is when all of that work is done.
//
// The runtime of Assemble cannot change the session.
//
// The host implements it and may add methods. A test double should embed it.
type Runtime interface {
	// ReadTranscript returns one page of the current branch, compacted entries
	// included, up to but not including the current turn.
	ReadTranscript(context.Context, ReadRequest) (Page, error)
	// RewriteTranscriptEntries replaces entries, all or none. Each replacement gets
	// a new id, and the log keeps the original.
	RewriteTranscriptEntries(context.Context, RewriteRequest) (MaintainResult, error)
	// DelegateCompaction runs the built-in summariser and records its summary, or
	// records the one in [CompactParams.Written].
	DelegateCompaction(context.Context, CompactParams) (CompactResult, error)
	// Complete calls a model with the host's credentials, and logs the call.
	Complete(context.Context, CompleteRequest) (Completion, error)
	// SearchMemory asks the selected memory plugin. With none, or one that is
	// broken, it finds nothing.
	SearchMemory(context.Context, MemoryQuery) (MemoryResult, error)
}

// Deferrer is a call's [Runtime] that lends another, for work that goes on after the call.
type Deferrer interface {
	// Later returns a runtime that cannot change the session. It lasts for 15 minutes, and
	// ends sooner with the session, or when the engine may no longer serve.
	Later(context.Context) (Runtime, error)
}

// Claimer is a call's [Runtime] that keeps advancement keys for an engine which stores nothing of a turn, so
// that its workers need no store in common.
type Claimer interface {
	// ClaimTurn returns the answer for [TurnCommitter.CommitTurn]: [Duplicate] if another delivery of the call
	// has claimed the key, or if the host has recorded the engine's answer to it.
	ClaimTurn(context.Context, ClaimRequest) (CommitTurnResult, error)
}

// ClaimRequest names the turn to claim.
type ClaimRequest struct {
	AdvancementKey string `json:"advancementKey"`
}

// These errors keep their identity across the bus.
var (
	// ErrLeaseEnded is returned by a [Runtime] whose lease was released or expired.
	ErrLeaseEnded = errors.New("the runtime's lease has ended")
	// ErrRewriteRefused is returned for a rewrite that names an unknown entry or one
	// of the open turn, breaks a tool pair, or was based on a transcript that has changed.
	ErrRewriteRefused = errors.New("the rewrite was refused")
	// ErrModelFailed is returned by [Runtime.Complete] when the provider fails.
	ErrModelFailed = errors.New("the model call failed")
	// ErrFence is for Assemble to return when it cannot show the history as it was
	// before the current turn. Legacy then serves that turn, with no quarantine.
	ErrFence = errors.New("the current turn's fence cannot be kept")
)

// RewriteRequest asks for entries to be replaced.
type RewriteRequest struct {
	Replacements []Replacement `json:"replacements"`
	// Base is the cursor of the last page that the rewrite is based on. If it is
	// empty, the base is the transcript as it was when the call was made.
	Base string `json:"base,omitempty"`
}

// Replacement is an entry's new message. It must keep the role and the tool call ids.
type Replacement struct {
	EntryID string  `json:"entryId"`
	Message Message `json:"message"`
}

// CompleteRequest is a model call of an engine's own.
type CompleteRequest struct {
	// Model defaults to the summary model. It may also be the session's model, or
	// one that the host's configuration lists.
	Model        string    `json:"model,omitempty"`
	SystemPrompt string    `json:"systemPrompt,omitempty"`
	Messages     []Message `json:"messages"`
	MaxTokens    int       `json:"maxTokens,omitempty"`
	Temperature  *float64  `json:"temperature,omitempty"`
}

// Completion is a model's answer to a [CompleteRequest].
type Completion struct {
	Text  string `json:"text"`
	Model string `json:"model"`
	// StopReason is "stop", or "length" for an answer that was cut off.
	StopReason string `json:"stopReason"`
	Usage      Usage  `json:"usage"`
}

// Usage is what a provider reported. Zero means unknown.
type Usage struct {
	InputTokens  int `json:"inputTokens"`
	OutputTokens int `json:"outputTokens"`
}

// ReadRequest asks for a page of the transcript.
type ReadRequest struct {
	// Cursor is the Cursor of the page before, or empty for the start.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most entries wanted. The host may send fewer.
	Limit int `json:"limit,omitempty"`
	// WithSummary asks for [Page.Summary].
	WithSummary bool `json:"withSummary,omitempty"`
}

// Page is a stretch of the transcript.
type Page struct {
	Entries []Entry `json:"entries"`
	// Cursor resumes after Entries. It stays valid across restarts and nodes.
	Cursor string `json:"cursor"`
	// More says that entries remain after this page.
	More bool `json:"more,omitempty"`
	// Reset says that what the reader has seen was rewritten or left on
	// another branch. It should forget that: Entries starts from the beginning.
	Reset bool `json:"reset,omitempty"`
	// Summary is the one in force, on the last page, if there is one and it was asked
	// for. Its TokensAfter is the size of the context now.
	Summary *Compaction `json:"summary,omitempty"`
}
