package events

import (
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"
)

// Event is one fact about a session.
type Event struct {
	// ID is a ULID, which also says when the event was made. Order comes from
	// the log alone.
	ID   string
	Data Data
}

// Data is the content of an event: a pointer to one of this package's event types.
type Data interface{ isData() }

// data is embedded by every event type.
type data struct{}

func (*data) isData() {}

var types = map[string]Data{
	"session.created":      &Created{},
	"session.claimed":      &Claimed{},
	"session.branched":     &Branched{},
	"session.deleted":      &Deleted{},
	"step.admitted":        &Admitted{},
	"step.failed":          &StepFailed{},
	"view.changed":         &ViewChanged{},
	"turn.pruned":          &Pruned{},
	"turn.committed":       &Committed{},
	"literal.stored":       &Literal{},
	"prompt.planned":       &Planned{},
	"model.replied":        &Replied{},
	"model.failed":         &ModelFailed{},
	"compaction.recorded":  &Compacted{},
	"compaction.skipped":   &CompactionSkipped{},
	"compaction.undone":    &CompactionUndone{},
	"entry.pinned":         &Pinned{},
	"command.answered":     &CommandAnswered{},
	"engine.advanced":      &EngineAdvanced{},
	"lease.accepted":       &LeaseAccepted{},
	"lease.released":       &LeaseReleased{},
	"lease.renewed":        &LeaseRenewed{},
	"engine.chosen":        &EngineChosen{},
	"engine.revoked":       &EngineRevoked{},
	"engine.failed":        &EngineFailed{},
	"session.succeeded":    &Succeeded{},
	"transcript.rewritten": &Rewritten{},
	"notice.owed":          &NoticeOwed{},
	"notice.settled":       &NoticeSettled{},
	"key.held":             &KeyHeld{},
	"subagent.prepared":    &SubagentPrepared{},
	"subagent.started":     &SubagentStarted{},
	"subagent.ended":       &SubagentEnded{},
	"session.detached":     &Detached{},
	"session.restored":     &Restored{},
	"entry.set-aside":      &SetAside{},
}

var typeNames = func() map[reflect.Type]string {
	names := make(map[reflect.Type]string, len(types))
	for name, example := range types {
		names[reflect.TypeOf(example)] = name
	}
	return names
}()

// Type is the event's name in the log, such as "turn.committed".
func (e Event) Type() string { return typeNames[reflect.TypeOf(e.Data)] }

// Time is when the event was made, to the millisecond.
func (e Event) Time() time.Time {
	id, _ := ulid.Parse(e.ID) // decoding has checked it
	return id.Timestamp().UTC()
}

type wireEvent[D any] struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Data D      `json:"data"`
}

// MarshalJSON implements [json.Marshaler].
func (e Event) MarshalJSON() ([]byte, error) {
	return marshal(wireEvent[Data]{e.ID, e.Type(), e.Data})
}

// UnmarshalJSON implements [json.Unmarshaler]. An unknown type is an error: to
// skip a fact would be to misread every later one.
func (e *Event) UnmarshalJSON(text []byte) (err error) {
	var wire rawEvent
	if err := unmarshal(text, &wire); err != nil {
		return err
	}
	*e, err = decodeEvent(wire)
	return err
}

// rawEvent keeps an event's data as text, since its type may come after it.
type rawEvent = wireEvent[jsontext.Value]

func decodeEvent(wire rawEvent) (Event, error) {
	if _, err := ulid.ParseStrict(wire.ID); err != nil {
		return Event{}, fmt.Errorf("event id %q: %w", wire.ID, err)
	}
	example, known := types[wire.Type]
	if !known {
		return Event{}, fmt.Errorf("event %s has the type %q: %w", wire.ID, wire.Type, ErrTooNew)
	}
	content := reflect.New(reflect.TypeOf(example).Elem()).Interface().(Data)
	if err := unmarshal(wire.Data, content); err != nil {
		return Event{}, fmt.Errorf("event %s (%s): %w", wire.ID, wire.Type, err)
	}
	return Event{ID: wire.ID, Data: content}, nil
}
