package events

import (
	"regexp"
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// Origin is the session, of the same tenant, that another was started from.
type Origin struct {
	// Subject names it, since its key has to go when it is deleted. Only format 1 has a Key.
	Subject   string `json:"subject,omitempty"`
	Key       string `json:"key"`
	SessionID string `json:"sessionId"`
	// Depth counts the sessions above this one.
	Depth int `json:"depth"`
	// Frame, if set, makes this a fork. It begins with the transcript that its parent
	// had after that frame, of that Length, which it shares and does not copy.
	Frame  uint64 `json:"frame,omitempty"`
	Length int    `json:"length,omitempty"`
	// Engine is the parent's own, which the session begins with too.
	Engine OwnEngine `json:"engine,omitzero"`
}

// Parent returns the subject of the session that a tenant's session was started from.
func (o Origin) Parent(tenant string) string {
	if sessionSubject.MatchString(o.Subject) { // an imported file may have anything there
		return o.Subject
	}
	return Subject(tenant, o.Key)
}

var sessionSubject = regexp.MustCompile(`^pipeline\.log\.[0-9a-f]\.[0-9a-f]{32}$`)

// Inheritance is what a fork begins with.
type Inheritance struct {
	Entries []engine.Entry `json:"entries"`
	// Summary stands for the first Covers entries, if that is not 0.
	Summary engine.Entry `json:"summary,omitzero"`
	Covers  int          `json:"covers,omitempty"`
	// Originals holds, for each entry that is a rewrite, the fingerprint of the message
	// that clients know it by.
	Originals map[string][]byte `json:"originals,omitempty"`
	// ForClient holds [Replied.ForClient] for each entry that has one.
	ForClient map[string]*engine.Message `json:"forClient,omitempty"`
}

// Detached gives a fork its own copy of what it shares, before its parent is deleted.
type Detached struct {
	data
	Inheritance
}

// SubagentPrepared reserves a child session. It is in the parent's log, as are the
// two events after it.
type SubagentPrepared struct {
	data
	ChildID  string             `json:"childId"`
	ChildKey string             `json:"childKey"`
	Mode     engine.ContextMode `json:"mode"`
	// Origin is for the child's [Created].
	Origin Origin `json:"origin"`
	// Engine is owed word of the child's end, and Rollback is its token.
	Engine   string `json:"engine"`
	Rollback string `json:"rollback,omitempty"`
	// Expires is when the child's time to live runs out, if it has one.
	Expires time.Time `json:"expires,omitzero"`
	// Opening identifies the first messages of a child that shares its parent's key with no id of its own.
	Opening string `json:"opening,omitempty"`
	// Derived says that the child's requests named its parent's session, and that the gateway made
	// its key from the parent's. To the client the two are one session, so they are deleted together.
	Derived bool `json:"derived,omitempty"`
}

// SubagentStarted says that the child session exists.
type SubagentStarted struct {
	data
	ChildID string `json:"childId"`
}

// SubagentEnded ends a child. Reason is empty for one that never started, and was
// rolled back.
type SubagentEnded struct {
	data
	ChildID string           `json:"childId"`
	Reason  engine.EndReason `json:"reason,omitempty"`
}
