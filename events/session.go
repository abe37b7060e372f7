package events

import "github.com/turnpipe/turnpipe/engine"

// Created starts a session. The event's id is the session's id.
type Created struct {
	data
	Key    string `json:"key"`
	Tenant string `json:"tenant,omitempty"`
	// Origin is set for a session that was started from another.
	Origin *Origin `json:"origin,omitempty"`
	// Marks stand for the request that began it, as in [Marks], and last as long as the session.
	Marks []string `json:"marks,omitempty"`
}

// Claimed takes the session, under a new epoch, to make the calls it owes.
type Claimed struct {
	data
	Holder string `json:"holder"`
}

// Branched moves the transcript's end to another entry. What is left behind
// stays in the log.
type Branched struct {
	data
	// Leaf is the transcript's new last entry, or empty if it has none.
	Leaf   string       `json:"leaf,omitempty"`
	Length int          `json:"length"`
	Reason BranchReason `json:"reason"`
	// SideCall, if set, is an entry that is left because its request has proved to be no turn.
	SideCall string `json:"sideCall,omitempty"`
	// Title is as in [Replied], for that request.
	Title string `json:"title,omitempty"`
}

// BranchReason says why a session branched.
type BranchReason string

const (
	// BranchDiverged is a regenerate or an edit.
	BranchDiverged BranchReason = "diverged"
	// BranchReset starts again from nothing.
	BranchReset BranchReason = "reset"
	// BranchRestored goes back, because the turn that branched has failed.
	BranchRestored BranchReason = "restored"
)

// Deleted is a tombstone: the only event of a frame that replaces the whole log.
type Deleted struct {
	data
	// Retired holds a [Retirement] for each keyed request that the subject has
	// seen, so that a late retry revives nothing.
	Retired []string `json:"retired,omitempty"`
	// Notices are all that engines are still owed.
	Notices []Notice `json:"notices,omitempty"`
	// Held lasts until the tombstone is replaced by one without it.
	Held []HeldKey `json:"held,omitempty"`
}

// Retirement is all that a tombstone keeps of a keyed request. Anything that could tell a retry
// from other messages under the same key would also confirm a guess at the messages.
func Retirement(key string) string { return HashStrings(key) }

// Compacted records a summary. It stands for the transcript through one entry,
// on every branch that holds that entry.
type Compacted struct {
	data
	Engine  string       `json:"engine"`
	Summary engine.Entry `json:"summary"`
	// Through is the last entry that the summary covers.
	Through      string `json:"through"`
	TokensBefore int    `json:"tokensBefore"`
	TokensAfter  int    `json:"tokensAfter"`
	// ByClient marks a compaction that a client made in its own history. Prompts then hold
	// the client's messages as its view has them, and Summary is their text.
	ByClient bool `json:"byClient,omitempty"`
}

// CompactionSkipped records a compaction that was asked for and changed nothing.
type CompactionSkipped struct {
	data
	Engine string `json:"engine"`
	Failed bool   `json:"failed,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// CompactionUndone takes a summary out of force. The one before it, if any, returns.
type CompactionUndone struct {
	data
	// Summary is the id of the summary's entry.
	Summary string `json:"summary"`
}

// Pinned marks an entry as one to keep through compactions, or unmarks it.
type Pinned struct {
	data
	Entry  string `json:"entry"`
	Pinned bool   `json:"pinned"`
}

// CommandAnswered records a chat command, such as /compact, and its answer.
// Neither joins the transcript.
type CommandAnswered struct {
	data
	Key     string `json:"key,omitempty"`
	Digest  string `json:"digest,omitempty"`
	Command string `json:"command"`
	Answer  string `json:"answer"`
}

// Rewritten puts new entries in the place of others on the current branch. The
// entries after them keep their ids, and the originals stay in the log.
type Rewritten struct {
	data
	Engine string `json:"engine"`
	// Entries maps the id of each original to its replacement.
	Entries map[string]engine.Entry `json:"entries"`
}
