package projections

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/turnpipe/turnpipe/events"
)

// ErrDamaged marks a session whose log cannot be read to its end.
var ErrDamaged = errors.New("the session's log is damaged")

// ErrNeedsUpgrade marks a session that a later release has written to.
var ErrNeedsUpgrade = errors.New("this gateway has to be upgraded to serve the session")

// IsStopped reports whether err concerns only one session, whose log cannot be read to its end.
func IsStopped(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrNeedsUpgrade) }

// Head is what can be known of a session without its transcript. A copy is not
// affected by later changes to the original.
type Head struct {
	Subject string `json:"subject"`
	// Version, Epoch, Hash and Seq describe the last frame.
	Version uint64 `json:"version"`
	Epoch   uint64 `json:"epoch"`
	Hash    string `json:"hash"`
	Seq     uint64 `json:"seq"`
	// LogBytes is the size of the frames up to that one, with their large bodies.
	LogBytes int `json:"logBytes,omitempty"`
	// Base is the version of the tombstone that the log starts with, if any.
	Base uint64 `json:"base,omitempty"`
	// OldTombstone says that this is of format 1, whose hashes can confirm a guess at a message.
	OldTombstone bool `json:"oldTombstone,omitempty"`
	// Damage says why the log cannot be read past Version.
	Damage string `json:"damage,omitempty"`
	// TooNew says that the reason is a frame of a later release, so the log itself is sound.
	TooNew bool `json:"tooNew,omitempty"`
	// Seen is the number of the last frame that a damaged log is known to have had.
	Seen uint64 `json:"seen,omitempty"`

	// ID is empty if the session was never created, or was deleted.
	ID      string    `json:"id,omitempty"`
	Key     string    `json:"key,omitempty"`
	Tenant  string    `json:"tenant,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Updated time.Time `json:"updated,omitzero"`
	// Origin is as in [events.Created]. Detached, if set, is the frame that holds a
	// fork's own copy of what it began with.
	Origin   *events.Origin `json:"origin,omitempty"`
	Detached uint64         `json:"detached,omitempty"`
	// Restored, if set, is the hash of the export that the session was copied from.
	Restored string `json:"restored,omitempty"`

	// Engine is the session's own, if it has one. The registry knows whether its grant still holds.
	Engine events.OwnEngine `json:"engine,omitzero"`

	// Length counts the transcript's entries, and Turns the commits on any branch.
	Length      int `json:"length,omitempty"`
	Turns       int `json:"turns,omitempty"`
	Compactions int `json:"compactions,omitempty"`
	// Billed adds up the usage reported for all model calls.
	Billed events.Usage `json:"billed,omitzero"`

	Listing Listing `json:"listing,omitzero"`

	// Tips is as in [events.Marks], and Marks as in [events.Created].
	Tips  []string `json:"tips,omitempty"`
	Marks []string `json:"marks,omitempty"`

	// Holder is the process that made the latest claim.
	Holder string   `json:"holder,omitempty"`
	Turn   TurnHead `json:"turn,omitzero"`
	Step   StepHead `json:"step,omitzero"`
	Leases []Lease  `json:"leases,omitempty"`
	// Owed maps an engine to the number of the last commit it has yet to hear of.
	Owed map[string]int `json:"owed,omitempty"`
	// Notices outlast the session.
	Notices []events.Notice `json:"notices,omitempty"`
	// Children holds the sub-agents that have not ended.
	Children []Child `json:"children,omitempty"`
	// Held needs no session.
	Held []events.HeldKey `json:"held,omitempty"`
}

// TurnHead describes the open turn. Its ID is empty if there is none.
type TurnHead struct {
	ID string `json:"id"`
	// Key is the idempotency key of the turn's first request.
	Key string `json:"key,omitempty"`
	// Replied says that an assistant message of the turn is durable.
	Replied   bool      `json:"replied,omitempty"`
	Heartbeat bool      `json:"heartbeat,omitempty"`
	Active    time.Time `json:"active"`
}

// StepHead describes the running step. Its ID is empty if there is none.
type StepHead struct {
	ID     string `json:"id"`
	Key    string `json:"key,omitempty"`
	Holder string `json:"holder"`
}

// Exists reports whether the log holds a session that has not been deleted.
func (h *Head) Exists() bool { return h.ID != "" }

// Frames returns how many frames the subject is known to have had, readable or not.
func (h *Head) Frames() uint64 { return max(h.Version, h.Seen) }

// Err returns why the session is stopped, as an error that matches [ErrDamaged] or [ErrNeedsUpgrade].
func (h *Head) Err() error {
	switch {
	case h.Damage == "":
		return nil
	case h.TooNew:
		return fmt.Errorf("%w: %s", ErrNeedsUpgrade, h.Damage)
	}
	return fmt.Errorf("%w: %s", ErrDamaged, h.Damage)
}

// NextFrame returns the frame that appends batch to the log.
func (h *Head) NextFrame(batch []events.Event) events.Frame {
	frame := events.Frame{Version: h.Version + 1, Epoch: h.Epoch, Prev: h.Hash, Events: batch}
	for _, e := range batch {
		switch e.Data.(type) {
		case *events.Admitted, *events.Claimed:
			frame.Epoch++
		}
	}
	if frame.IsTombstone() {
		frame.Prev = "" // it would confirm a guess at the frame before
	}
	return frame
}

// fold applies a record. It shows each event to observe first, while the head is
// still as it was before that event. A record that cannot be applied damages the
// session and changes nothing else, and from then on only a tombstone is accepted.
func (h *Head) fold(r events.Record, observe func(events.Frame, events.Event) error) error {
	return h.foldWhile(r, observe, func(events.Event) bool { return true })
}

// foldWhile also shows each event to proceed, once it is applied, and stops if that is false.
func (h *Head) foldWhile(r events.Record, observe func(events.Frame, events.Event) error, proceed func(events.Event) bool) error {
	h.Subject, h.Seq = r.Subject, r.Seq
	before := *h
	frame, err := r.Decode()
	switch {
	case err == nil && frame.IsTombstone():
	case h.Damage != "":
		h.Seen = max(h.Seen+1, frame.Version)
		return h.Err()
	case err == nil && (frame.Version != h.Version+1 || frame.Prev != h.Hash):
		err = fmt.Errorf("the next frame is number %d and does not continue the hash chain", frame.Version)
	}
	for i := 0; err == nil && i < len(frame.Events); i++ {
		e := frame.Events[i]
		if err = h.check(frame, e); err == nil {
			err = observe(frame, e)
		}
		if err != nil {
			err = fmt.Errorf("event %s (%s): %w", e.ID, e.Type(), err)
			break
		}
		if h.apply(frame, e); !proceed(e) {
			return nil
		}
	}
	if err != nil {
		*h = before
		h.Seen = max(h.Version+1, frame.Version)
		h.Damage = fmt.Sprintf("after frame %d: %v", h.Version, err)
		h.TooNew = errors.Is(err, events.ErrTooNew)
		return h.Err()
	}
	h.Version, h.Epoch, h.Hash = frame.Version, frame.Epoch, events.Hash(r.Data)
	h.LogBytes += len(r.Data) + len(r.Body)
	return nil
}

// check refuses an event that makes no sense where it stands.
func (h *Head) check(frame events.Frame, e events.Event) error {
	needsStep, needsIdle := false, false
	switch d := e.Data.(type) {
	case *events.Deleted:
		if !frame.IsTombstone() {
			return errors.New("it is not alone in its frame")
		}
		return nil
	case *events.NoticeSettled, *events.EngineFailed, *events.KeyHeld:
		return nil
	case *events.Created:
		if h.Exists() {
			return errors.New("the session exists already")
		}
		return nil
	case *events.Admitted, *events.Committed, *events.Branched:
		needsIdle = true
	case *events.StepFailed, *events.Pruned, *events.ViewChanged:
		needsStep = true
	case *events.Planned:
		needsStep = d.Purpose == ""
	case *events.Replied:
		needsStep = d.Prompt == ""
	case *events.ModelFailed:
		needsStep = d.Prompt == ""
	}
	switch {
	case !h.Exists():
		return errors.New("the session does not exist")
	case needsStep && h.Step.ID == "":
		return errors.New("no step is running")
	case needsIdle && h.Step.ID != "":
		return errors.New("a step is still running")
	}
	return nil
}

func (h *Head) apply(frame events.Frame, e events.Event) {
	if h.applyWork(e) {
		return // bookkeeping is not activity
	}
	h.Listing.apply(e, h)
	switch d := e.Data.(type) {
	case *events.Created:
		h.ID, h.Key, h.Tenant, h.Created = e.ID, d.Key, d.Tenant, e.Time()
		h.Marks, h.Held = d.Marks, without(h.Held, heldFor, e.ID)
		if h.Origin = d.Origin; d.Origin != nil {
			h.Length, h.Engine = d.Origin.Length, d.Origin.Engine
		}
	case *events.EngineChosen:
		h.Engine = d.Engine
	case *events.EngineRevoked:
		if h.Engine == d.Engine {
			h.Engine = events.OwnEngine{}
		}
	case *events.Detached:
		h.Detached = frame.Version
	case *events.Deleted:
		*h = Head{Subject: h.Subject, Seq: h.Seq, Base: frame.Version, Notices: d.Notices, Held: d.Held}
		h.OldTombstone = frame.Prev != "" // later ones name no frame before them
	case *events.Branched:
		h.Length = d.Length
	case *events.Admitted:
		if h.Holder = d.Holder; h.Turn.ID == "" {
			h.Turn = TurnHead{ID: e.ID, Key: d.Key, Heartbeat: d.Heartbeat}
		}
		h.Step, h.Turn.Active = StepHead{ID: e.ID, Key: d.Key, Holder: d.Holder}, e.Time()
		h.Tips = d.Marks.Tips
	case *events.StepFailed:
		if h.Step = (StepHead{}); !h.Turn.Replied {
			h.Turn = TurnHead{}
		}
	case *events.Replied:
		h.Billed.Input += d.Usage.Input
		h.Billed.Output += d.Usage.Output
		if d.Prompt == "" && !d.Hidden {
			h.Step, h.Turn.Replied, h.Turn.Active = StepHead{}, true, e.Time()
			h.Tips = d.Marks.Tips
		}
	case *events.Committed:
		h.Turn, h.Length, h.Turns = TurnHead{}, d.Length, h.Turns+1
		owed := map[string]int{}
		maps.Copy(owed, h.Owed)
		owed[d.Owes], h.Owed = h.Turns, owed
	case *events.Compacted:
		h.Compactions++
	case *events.Restored:
		h.Restored, h.Holder, h.Leases, h.Owed, h.Children = d.Hash, "", nil, nil, nil
	}
	h.Updated = e.Time()
}
