package events

import "github.com/turnpipe/turnpipe/engine"

// Admitted claims the session for one model step, under a new epoch, and adds
// the request's entries to the open turn. If no turn is open it opens one, whose
// id is the event's id.
type Admitted struct {
	data
	Holder string `json:"holder"`
	// Key is the client's idempotency key, and Digest identifies its messages.
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Replaces is how many unanswered entries of the open turn give way to Entries.
	Replaces int            `json:"replaces,omitempty"`
	Entries  []engine.Entry `json:"entries"`
	// Heartbeat marks a turn that a timer began, not a person.
	Heartbeat bool    `json:"heartbeat,omitempty"`
	Arrival   Arrival `json:"arrival,omitempty"`
	// Sent identifies all of the request's messages, so that an SDK's retry can be known.
	Sent string `json:"sent,omitempty"`
	// Marks is set in a session that is found by its history.
	Marks Marks `json:"marks,omitzero"`
	// Client names the program that sent the request, unless the latest to be named is the same.
	Client string `json:"client,omitempty"`
}

// StepFailed ends a step that got no reply. A turn that has never had one ends
// with it, and its entries join nothing.
type StepFailed struct {
	data
	Reason string `json:"reason"`
	// Partial is what the client had been sent of the reply when it left. The next request
	// decides whether that is accepted.
	Partial *engine.Message `json:"partial,omitempty"`
}

// Pruned shrinks the open turn in its later prompts. The entries stay whole.
type Pruned struct {
	data
	// Entries maps an entry's id to the literal that stands in for it, or to ""
	// if it is left out.
	Entries map[string]string `json:"entries"`
}

// Committed accepts the open turn into the transcript, with Entries added. If no
// turn is open, Entries is a whole turn, whose id is the event's id.
type Committed struct {
	data
	// Key is the client's advancement key, and Digest identifies the turn's messages.
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Replaces is as in [Admitted].
	Replaces int            `json:"replaces,omitempty"`
	Entries  []engine.Entry `json:"entries,omitempty"`
	// Length is the transcript's length afterwards.
	Length int          `json:"length"`
	Reason CommitReason `json:"reason,omitempty"`
	// Owes is the engine that is owed this turn's follow-up calls.
	Owes string `json:"owes"`
	// Heartbeat is as in [Admitted]. Idle says that such a turn did nothing: its
	// entries are in the transcript, and excluded from every context.
	Heartbeat bool `json:"heartbeat,omitempty"`
	Idle      bool `json:"idle,omitempty"`
}

// CommitReason says why a turn was accepted. It is empty when the model gave its
// final reply.
type CommitReason string

const (
	// CommitAbandoned is a tool loop that the client walked away from.
	CommitAbandoned CommitReason = "abandoned"
	// CommitAborted ends with a reply that the user stopped.
	CommitAborted CommitReason = "aborted"
	// CommitHistory is earlier conversation that a request brought along.
	CommitHistory CommitReason = "history"
	// CommitHost is a turn of a host that calls the model itself.
	CommitHost CommitReason = "host"
	// CommitImport is a turn of another tool's transcript.
	CommitImport CommitReason = "import"
)
