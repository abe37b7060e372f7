package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// FormatVersion is the version of the frames that this release writes.
const FormatVersion = 2

// ErrTooNew marks a frame that a later release wrote. It is not damage: that release reads it.
var ErrTooNew = errors.New("only a newer release can read it")

// Dialect identifies all that this build can decode. What was concluded from a log under
// another dialect has to be worked out again.
func Dialect() string {
	return HashStrings(append(Types(), strconv.Itoa(FormatVersion))...)
}

// Types returns the names of the events that this build can decode, in order.
func Types() []string { return slices.Sorted(maps.Keys(types)) }

// maxInlineBytes keeps a frame well inside NATS's default payload limit of 1 MiB.
const maxInlineBytes = 512 << 10

// Frame is one atomic append to a session's log.
type Frame struct {
	// Version counts the subject's frames from 1.
	Version uint64 `json:"n"`
	// Epoch counts the claims on the session, this frame's included.
	Epoch uint64 `json:"epoch"`
	// Prev is the hash of the frame before.
	Prev   string  `json:"prev,omitempty"`
	Events []Event `json:"events,omitempty"`
}

type wireFrame struct {
	Format int `json:"v"`
	Frame
	// Body is the hash of the events, when they are stored apart.
	Body string `json:"body,omitempty"`
}

// Record is a frame as it is stored.
type Record struct {
	Subject string
	// Seq is where the record is in its stream. It is not an identity: a
	// restored log has other sequences.
	Seq  uint64
	Data []byte
	// Body holds the events of a frame that is too large to carry them.
	Body []byte

	decoded *Frame
}

// Encode returns the frame as a record of the subject.
func (f Frame) Encode(subject string) (Record, error) {
	typed := make([]wireEvent[Data], len(f.Events))
	for i, e := range f.Events {
		typed[i] = wireEvent[Data]{e.ID, e.Type(), e.Data}
	}
	body, err := marshal(typed)
	if err != nil {
		return Record{}, err
	}
	wire := wireFrame{Format: FormatVersion, Frame: f}
	wire.Events = nil
	if len(body) > maxInlineBytes {
		wire.Body = Hash(body)
	}
	text, err := marshal(wire)
	if err != nil || wire.Body != "" {
		return Record{Subject: subject, Data: text, Body: body}, err
	}
	return Record{Subject: subject, Data: slices.Concat(text[:len(text)-1], []byte(`,"events":`), body, []byte("}"))}, nil
}

// Decoded returns a record that has been decoded once for all its readers. They share its
// events, so none may change them.
func (r Record) Decoded() Record {
	if frame, err := r.Decode(); err == nil {
		r.decoded = &frame
	}
	return r
}

// Decode returns the record's frame.
func (r Record) Decode() (Frame, error) {
	if r.decoded != nil {
		return *r.decoded, nil
	}
	var wire struct {
		wireFrame
		Raw []rawEvent `json:"events"` // hides the frame's Events
	}
	err := unmarshal(r.Data, &wire)
	switch {
	case wire.Format > FormatVersion:
		return Frame{}, fmt.Errorf("the frame has format version %d, and this release reads up to %d: %w", wire.Format, FormatVersion, ErrTooNew)
	case err != nil:
		return Frame{}, fmt.Errorf("unreadable frame: %w", err)
	case wire.Body != "":
		if Hash(r.Body) != wire.Body {
			return Frame{}, fmt.Errorf("the large body of frame %d is missing or changed", wire.Version)
		}
		if err := unmarshal(r.Body, &wire.Raw); err != nil {
			return Frame{}, fmt.Errorf("unreadable body of frame %d: %w", wire.Version, err)
		}
	}
	if wire.Format < 1 || len(wire.Raw) == 0 {
		return Frame{}, errors.New("the frame has no format version or no events")
	}
	wire.Events = make([]Event, len(wire.Raw))
	for i, raw := range wire.Raw {
		if wire.Events[i], err = decodeEvent(raw); err != nil {
			return Frame{}, fmt.Errorf("unreadable frame: %w", err)
		}
	}
	return wire.Frame, nil
}

// IsTombstone reports whether the frame deletes the session. Such a frame
// replaces all before it, so a chain may start with one.
func (f Frame) IsTombstone() bool {
	if len(f.Events) != 1 {
		return false
	}
	_, deleted := f.Events[0].Data.(*Deleted)
	return deleted
}

// Hash is the log's one hash: the first 128 bits of SHA-256, in URL-safe base64.
func Hash(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// HashStrings hashes several strings, keeping their boundaries.
func HashStrings(parts ...string) string { return Hash(join(parts...)) }

func join(parts ...string) (joined []byte) {
	for _, part := range parts {
		joined = append(append(strconv.AppendInt(joined, int64(len(part)), 10), ':'), part...)
	}
	return joined
}

// AllSubjects matches the subject of every session.
const AllSubjects = "pipeline.log.*.*"

// Subject returns where a session's log is kept: pipeline.log.<bucket>.<hash>.
// Keys are hashed because they may hold anything, wildcards included. The
// sixteen buckets let a log be split over streams.
func Subject(tenant, key string) string {
	sum := sha256.Sum256(join(tenant, key))
	return SubjectID(sum[:]).Subject()
}

// SubjectID is the hash that a subject ends with.
type SubjectID [16]byte

// Subject is the reverse of [ParseSubject].
func (id SubjectID) Subject() string {
	name := hex.EncodeToString(id[:])
	return "pipeline.log." + name[:1] + "." + name
}

// ParseSubject is false for a subject that no session can have.
func ParseSubject(subject string) (id SubjectID, ok bool) {
	name := subject[max(0, len(subject)-2*len(id)):]
	_, err := hex.Decode(id[:], []byte(name))
	return id, err == nil && id.Subject() == subject
}

// decoding accepts all that encoding/json does, which wrote the log. That package's way
// of reporting errors is left out, since it costs a second pass over the text.
var decoding = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

func unmarshal(text []byte, value any) error { return jsonv2.Unmarshal(text, value, decoding) }

// marshal leaves <, > and & as they are, so that text stays readable and small.
func marshal(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}
