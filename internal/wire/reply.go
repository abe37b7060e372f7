package wire

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Call is a rendered prompt on its way to a model.
type Call struct {
	// Model is the name that clients use.
	Model string
	// Tenant is whose call it is, for a backend that has its calls take turns.
	Tenant string
	// Body is sent byte for byte.
	Body []byte
	// Prefix, if set, is the renderer's hash of the prompt that the reply's signed reasoning will be valid after.
	Prefix string
	// Tokens is the host's count of Body, and ClientTokens that of what a client sent for it. Both are 0 with no session.
	Tokens, ClientTokens int
	// Client is the request that the reply answers. It is nil for a call of the gateway's own.
	Client *Request
	// Unique is for any ids that have to be made up for that client.
	Unique string
	// Relay is set when the client wants a stream. It gets each event as it arrives, with what
	// that adds to the reply's text.
	Relay func(e Event, text string) error
}

// Event is one server-sent event. One with no data is a comment.
type Event struct {
	Name, Data string
	// IsJSON says that Data is valid JSON, on one line.
	IsJSON bool
}

// TypedEvent returns an event that is named as its data's type. Members are names and values in turn.
func TypedEvent(kind string, members ...engine.JSON) Event {
	data := engine.ObjectOf(append([]engine.JSON{"type", engine.JSONString(kind)}, members...)...)
	return Event{Name: kind, Data: OneLine(data), IsJSON: true}
}

// DoneMarker is the data with which OpenAI's streams end.
const DoneMarker = "[DONE]"

// Events returns a stream's next event that has data. Its error is io.EOF at a clean end.
type Events func() (Event, error)

// MaxReplyDepth is far more than any provider nests, and far less than the log can be read at.
const MaxReplyDepth = 1000

// ParseReply returns the canonical form of a reply or a part of one, if that can be stored.
func ParseReply(doc string) (engine.JSON, error) {
	if Depth([]byte(doc)) > MaxReplyDepth {
		return "", Cutf("cannot be read: it nests deeper than %d levels", MaxReplyDepth)
	}
	parsed, err := engine.ParseJSON([]byte(doc))
	if err != nil {
		return "", Cutf("cannot be read: %v", err)
	}
	return parsed, nil
}

// Head is what is known of a reply from its start, as far as the provider has said.
type Head struct {
	ID, Model, ServiceTier string
	Created                time.Time
}

// Reply is a model's complete answer.
type Reply struct {
	Head
	Message engine.Message
	// Envelope is the rest of the response, in the client's API. Repeated is an object of its
	// members that only repeat the request, which a session stores once.
	Envelope, Repeated engine.JSON
	// Held is the end of a stream, which the client gets once the reply is durable.
	Held []Event

	// FinishReason is in the words of OpenAI's chat, whichever API gave it. NativeReason is
	// that API's own, where it has more of them.
	FinishReason, NativeReason string
	Usage                      events.Usage
	// Details are other counts that the usage includes. Each is absent unless it was reported.
	Details struct{ Reasoning engine.JSON }
	// Unstored says that the provider has not kept the reply.
	Unstored bool
	// Continuation is set, alone, if the provider has paused. It is the body of a request for the
	// rest, whose answer is to be read through the same [Outlet].
	Continuation []byte
	// RequestID is the provider's name for the call, if it gave one.
	RequestID string
}

// Reasoned reports whether the usage counts reasoning.
func (r Reply) Reasoned() bool { return Count(r.Details.Reasoning) > 0 }

// normalEndings are servers' words for a reply that its model ended. Each has many more for other ends.
var normalEndings = []string{"stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed", "finished", "normal"}

// Ending is "stop" for a reply that its model ended, and otherwise the provider's word for what did.
func (r Reply) Ending() string {
	if native := cmp.Or(r.NativeReason, r.FinishReason); slices.Contains(normalEndings, strings.ToLower(native)) {
		return "stop"
	} else if r.FinishReason == "stop" {
		return native
	}
	return r.FinishReason
}

// IsCutOff reports whether the model stopped before it had finished.
func (r Reply) IsCutOff() bool {
	return r.FinishReason == "length" || r.FinishReason == "content_filter"
}

// TextReply returns a reply to req that no model made.
func TextReply(req *Request, unique, text string, created time.Time) Reply {
	reply := Reply{Head: Head{Model: req.Model, Created: created}, Message: engine.NewMessage(engine.RoleAssistant, text), FinishReason: "stop"}
	req.API.NewWriter(req, unique).End(&reply)
	return reply
}

// Problem is an error on its way to a client.
type Problem struct {
	Status int
	// Type is the provider's, if the error is. Message is never empty.
	Type, Code, Param, Message string
	// Overflow says that a shorter prompt would be accepted, and Overloaded that a later one may be.
	Overflow, Overloaded bool
	// Original is the provider's own error, if that speaks the client's API. InStream says that it came in a stream.
	Original engine.JSON
	InStream bool
	// Stream says that the client asked for one, and Begun that it has been sent an event.
	Stream, Begun bool
}
