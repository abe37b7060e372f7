package engine

import (
	"context"
	"errors"
)

// Runtime is what the host lends an engine with a call. It reaches only that
// call's session, and returns [ErrLeaseEnded] once its lease is over.
//
// The host implements it and may add methods. A test double should embed it.
type Runtime interface {
	// ReadTranscript returns one page of the current branch, compacted entries
	// included, up to but not including the current turn.
	ReadTranscript(context.Context, ReadRequest) (Page, error)
	// DelegateCompaction runs the built-in summariser and records its summary.
	DelegateCompaction(context.Context, CompactParams) (CompactResult, error)
}

// ErrLeaseEnded is returned by a [Runtime] whose lease was released or expired.
var ErrLeaseEnded = errors.New("the runtime's lease has ended")

// ReadRequest asks for a page of the transcript.
type ReadRequest struct {
	// Cursor is the Cursor of the page before, or empty for the start.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most entries wanted. The host may send fewer.
	Limit int `json:"limit,omitempty"`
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
}
