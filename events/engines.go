package events

import (
	"time"

	"github.com/turnpipe/turnpipe/engine"
)

// EngineAdvanced notes that an engine has had every call owed to it for the
// session's first Through commits. Losing the note only repeats those calls.
type EngineAdvanced struct {
	data
	Engine  string `json:"engine"`
	Through int    `json:"through"`
	// Bootstrapped says that the engine caught up by itself instead.
	Bootstrapped bool `json:"bootstrapped,omitempty"`
	// Excused says that it has had none of them, and is neither selected nor there
	// to call. They wait until it serves the session again.
	Excused bool     `json:"excused,omitempty"`
	Timings []Timing `json:"timings,omitempty"`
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

// LeaseRenewed extends a lease whose work goes on.
type LeaseRenewed struct {
	data
	Lease   string    `json:"lease"`
	Expires time.Time `json:"expires"`
}

// LeaseReleased ends a lease. Nothing is written under it afterwards.
type LeaseReleased struct {
	data
	Lease string `json:"lease"`
	// Expired says that the holder did not release it.
	Expired bool `json:"expired,omitempty"`
}

// EngineFailed records a call that failed.
type EngineFailed struct {
	data
	Engine    string `json:"engine"`
	Operation string `json:"operation"`
	Cause     string `json:"cause"`
	// Quarantined is false if the engine was not to blame.
	Quarantined bool `json:"quarantined,omitempty"`
	// Owed says that the call was one for a commit, and Notice names the notice that
	// it was for. Such failures are counted, so that none repeats for ever.
	Owed   bool   `json:"owed,omitempty"`
	Notice string `json:"notice,omitempty"`
}

// OwnEngine is an engine that a session has in place of the slot's. The zero value is none.
type OwnEngine struct {
	ID string `json:"id"`
	// Grant names the deployment's permission for sessions to have it, which an uninstall ends for good.
	Grant string `json:"grant"`
}

// EngineChosen sets the session's own engine, or takes it away.
type EngineChosen struct {
	data
	Engine OwnEngine `json:"engine,omitzero"`
}

// EngineRevoked notes that the session's own engine has lost its grant. It changes nothing
// if the session has chosen again since.
type EngineRevoked struct {
	data
	Engine OwnEngine `json:"engine"`
}

// Succeeded gives the id that an engine has asked to know the session by from now on.
type Succeeded struct {
	data
	Engine    string `json:"engine"`
	SessionID string `json:"sessionId"`
}

// Notice is a call that an engine is owed apart from the commits.
type Notice struct {
	// ID is a ULID, which also says since when.
	ID     string      `json:"id"`
	Engine string      `json:"engine"`
	Method string      `json:"method"`
	Params engine.JSON `json:"params"`
	// Child is the subject of the sub-agent that it is about, if any. Params lack what that log holds.
	Child string `json:"child,omitempty"`
	// Failures counts the attempts that have failed.
	Failures int `json:"failures,omitempty"`
	// Tenant is set once the session is deleted, when nothing else says whose it was.
	Tenant string `json:"tenant,omitempty"`
}

// NoticeOwed makes a notice durable.
type NoticeOwed struct {
	data
	Notice
}

// NoticeSettled ends a notice. It may follow a tombstone.
type NoticeSettled struct {
	data
	Notice string `json:"notice"`
	// Dropped says why the notice was given up, if it was not delivered.
	Dropped string `json:"dropped,omitempty"`
}
