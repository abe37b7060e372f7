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
func (o Origin) Parent(tenant string) string { return subjectOr(o.Subject, tenant, o.Key) }

// Keyless returns the origin as format 2 has it.
func (o Origin) Keyless(tenant string) Origin {
	o.Subject, o.Key = o.Parent(tenant), ""
	return o
}

// subjectOr is for an event that names a session by its subject, or in format 1 by its key.
func subjectOr(subject, tenant, key string) string {
	if sessionSubject.MatchString(subject) { // an imported file may have anything there
		return subject
	}
	return Subject(tenant, key)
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

// HeldKey keeps a child's key in the child's own log while no session has it there: before the
// start, and after a deletion for as long as an engine has yet to be told. Its parent's log
// cannot, since the key would then outlast the child.
type HeldKey struct {
	ChildID string `json:"childId"`
	// Parent is a subject.
	Parent string `json:"parent"`
	Key    string `json:"key,omitempty"`
	// Rollback is the engine's token, which may have the key in it.
	Rollback string `json:"rollback,omitempty"`
	// Since is when the child was prepared, or if Deleted is set, when a session with the key was deleted.
	Since   time.Time `json:"since"`
	Deleted bool      `json:"deleted,omitempty"`
}

// KeyHeld comes before the parent's [SubagentPrepared]. It creates no session, and keeps none from being created.
type KeyHeld struct {
	data
	HeldKey
}

// SubagentPrepared reserves a child session. It is in the parent's log, as are the
// two events after it.
type SubagentPrepared struct {
	data
	ChildID string `json:"childId"`
	// Subject names the child, as in [Origin]. Only format 1 stores ChildKey and Rollback here: see [HeldKey].
	Subject  string             `json:"subject,omitempty"`
	ChildKey string             `json:"childKey,omitempty"`
	Mode     engine.ContextMode `json:"mode"`
	// Origin is for the child's [Created].
	Origin Origin `json:"origin"`
	// Engine is owed word of the child's end. HasToken says that it has given one for a rollback.
	Engine   string `json:"engine"`
	Rollback string `json:"rollback,omitempty"`
	HasToken bool   `json:"hasToken,omitempty"`
	// Expires is when the child's time to live runs out, if it has one.
	Expires time.Time `json:"expires,omitzero"`
	// Derived says that the child's requests named its parent's session, and that the gateway made
	// its key from the parent's. To the client the two are one session, so they are deleted together.
	Derived bool `json:"derived,omitempty"`
}

// ChildSubject returns where the log of a tenant's child is.
func (p SubagentPrepared) ChildSubject(tenant string) string {
	return subjectOr(p.Subject, tenant, p.ChildKey)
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
