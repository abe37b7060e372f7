package events

import (
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// Created starts a session. The event's id is the session's id.
type Created struct {
	data
	Key    string `json:"key"`
	Tenant string `json:"tenant,omitempty"`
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
}

// Retirement is all that a tombstone keeps of a keyed request.
func Retirement(key, digest string) string { return HashStrings(key, digest) }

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
}

// CompactionSkipped records a compaction that was asked for and changed nothing.
type CompactionSkipped struct {
	data
	Engine string `json:"engine"`
	Failed bool   `json:"failed,omitempty"`
	Reason string `json:"reason,omitempty"`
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

// EngineAdvanced notes that an engine has had every call owed to it for the
// session's first Through commits. Losing the note only repeats those calls.
type EngineAdvanced struct {
	data
	Engine  string `json:"engine"`
	Through int    `json:"through"`
	// Bootstrapped says that the engine caught up by itself instead.
	Bootstrapped bool     `json:"bootstrapped,omitempty"`
	Timings      []Timing `json:"timings,omitempty"`
}

// Timing says how long the calls to one lifecycle point took.
type Timing struct {
	Point  string `json:"point"`
	Micros int64  `json:"micros"`
}

// LeaseAccepted lends the session to work that runs beside its turns. The
// event's id is the lease's id.
type LeaseAccepted struct {
	data
	Engine  string    `json:"engine"`
	Purpose string    `json:"purpose"`
	Holder  string    `json:"holder"`
	Expires time.Time `json:"expires"`
}

// LeaseReleased ends a lease. Nothing is written under it afterwards.
type LeaseReleased struct {
	data
	Lease string `json:"lease"`
	// Expired says that the holder did not release it.
	Expired bool `json:"expired,omitempty"`
}
