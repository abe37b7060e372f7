package events

import "github.com/turnpipe/turnpipe/engine"

// SetAside keeps an entry of an imported file that is neither a message nor a
// compaction. No prompt holds it, and an export gives it back.
type SetAside struct {
	data
	ID string `json:"id"`
	// After is the transcript's entry that it followed, if any.
	After string      `json:"after,omitempty"`
	Entry engine.JSON `json:"entry"`
}

// Restored ends the events that were copied from an export. The copy is a new session,
// which no engine has met, so it owes no call and has no lease or child.
type Restored struct {
	data
	// SessionID names the session that was exported, and Hash is that of its last frame. Only format 1 has its Key.
	Key       string `json:"key,omitempty"`
	SessionID string `json:"sessionId"`
	Hash      string `json:"hash"`
}
