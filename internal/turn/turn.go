package turn

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

// Env is all that the machine knows of the world.
type Env struct {
	// Holder names this process in claims and leases.
	Holder string
	Now    func() time.Time
	// NewID returns a ULID for the present moment.
	NewID func() string
}

// Event gives data an id.
func (env Env) Event(data events.Data) events.Event { return events.Event{ID: env.NewID(), Data: data} }

// entries makes entries of messages. This is the one time that they are counted.
func (env Env) entries(messages ...engine.Message) []engine.Entry {
	entries := make([]engine.Entry, len(messages))
	for i, m := range messages {
		if m.Timestamp == 0 && m.Extra.Get("timestamp") == "" {
			m.Timestamp = env.Now().UnixMilli()
		}
		entries[i] = engine.Entry{ID: env.NewID(), Message: m, Tokens: tokens.Message(m)}
	}
	return entries
}

// Name names a session.
type Name struct{ Tenant, Key string }

// Subject is where the session's log is.
func (n Name) Subject() string { return events.Subject(n.Tenant, n.Key) }

// Create returns the event that creates the session, if it needs one.
func (env Env) Create(s *projections.Session, name Name, marks ...string) []events.Event {
	if s.Exists() {
		return nil
	}
	return []events.Event{env.Event(&events.Created{Key: name.Key, Tenant: name.Tenant, Marks: marks})}
}

// Code says why a request was refused. It is the "code" of the API's error.
type Code string

// The reasons for a refusal.
const (
	CodeInvalid      Code = "invalid_request"
	CodeNotFound     Code = "not_found"
	CodeNoModel      Code = "model_not_found"
	CodeKeyConflict  Code = "idempotency_key_conflict"
	CodeDeleted      Code = "session_deleted"
	CodeOverflow     Code = "context_length_exceeded"
	CodeTooLarge     Code = "request_too_large"
	CodeBusy         Code = "session_busy"
	CodeConflict     Code = "conflict"
	CodeUnknownEntry Code = "unknown_entry"
	CodeNoReply      Code = "previous_response_not_found"
	CodeToolLoop     Code = "engine_tool_loop"
	CodeUnsupported  Code = "unsupported_backend"
)

// Refusal is an error that the client can do something about.
type Refusal struct { //nolint:errname // it is an answer to the client, not a fault of the host
	Code Code
	// Param is the request field at fault, if there is one.
	Param   string
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a [Refusal].
func Refuse(code Code, param, format string, args ...any) error {
	return &Refusal{Code: code, Param: param, Message: fmt.Sprintf(format, args...)}
}

// Digest identifies the messages of a keyed request or commit. Unlike their
// fingerprints it notices a change of white space or speaker. It is kept in
// logs, so it must never change.
func Digest(messages []engine.Message) string {
	return digestOf(messages, func(i int) transcript.Fingerprint { return transcript.FingerprintOf(messages[i]) })
}

func digestOf(messages []engine.Message, fingerprintOf func(int) transcript.Fingerprint) string {
	const usualBytes = len(transcript.Fingerprint{}) + len(`0 ""`)
	all := make([]byte, 0, len(messages)*usualBytes)
	for i := range messages {
		fingerprint, text := fingerprintOf(i), messages[i].Text()
		margins := len(text) - len(strings.TrimSpace(text))
		all = strconv.AppendInt(append(all, fingerprint[:]...), int64(margins), 10)
		all = strconv.AppendQuote(append(all, ' '), messages[i].Name)
	}
	return events.Hash(all)
}
