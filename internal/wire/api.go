package wire

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// API is a protocol that clients speak.
type API interface {
	// Name is what logs, settings and the members of an Extra call it.
	Name() string
	Requests
	Replies
}

// Requests reads a client's request. Its settings, system prompt and tools stay in their API's own
// JSON, and are translated only for a backend that speaks another.
type Requests interface {
	Parse(body engine.JSON, maxMessages int) (*Request, *FieldError)
	// HistoryName is that of the member whose elements [Request.Indexes] count.
	HistoryName() string
	// ParseFields reads the Fields of a request alone.
	ParseFields(fields engine.JSON) (*Request, *FieldError)
	// WithOutputCap returns fields that have a cap on the reply, for a renderer to replace.
	WithOutputCap(fields engine.JSON) engine.JSON
	SystemTexts(system engine.JSON) []string
	ToolNames(tools engine.JSON) []string
	// DeclaredTools returns the names of a request's Tools, and of any that it declares elsewhere.
	DeclaredTools(req *Request) []string
	// WithTools returns a request's tools, which may be absent, with an engine's after them. Logged
	// prompts are reproduced with it, so what it returns must never change.
	WithTools(tools engine.JSON, more []engine.Tool) engine.JSON
	// Param names a part of a request's message, for an error.
	Param(index int, part MessagePart) string

	// Carry puts a prompt's Fields, System and Tools into the common form.
	Carry(p *Prompt, c *Carrier)
	// Portable returns what other APIs can be sent for a block that only this one has, or false.
	Portable(b engine.Block) (engine.Block, bool)
	// Unsigned returns m without the reasoning that a provider checks a signature on, and
	// whether there was any.
	Unsigned(m engine.Message) (_ engine.Message, changed bool)
	// Echoed returns a client's echo of a reply as it is to be kept. It lacks what the gateway
	// made up for that client, and has what the gateway noted of the reply.
	Echoed(echo, reply engine.Message) engine.Message
	// Continued returns a reply after all the blocks of its prefill, if that is how a client sends the two back.
	// Otherwise their texts are one.
	Continued(prefill, reply engine.Message) (_ engine.Message, apart bool)
	// WithoutMadeUp returns a body that is to pass through, without the ids and signatures that the gateway
	// gave its client for another API's model.
	WithoutMadeUp(body engine.JSON) engine.JSON
}

// Replies writes to a client.
type Replies interface {
	// NewWriter is for a reply that comes in another API. Unique is for the ids that it makes up.
	NewWriter(req *Request, unique string) Writer
	// NewRounds is for a reply whose model may call tools that the client is not to see.
	NewRounds(req *Request, hidden func(toolName string) bool) Rounds
	// Join returns the whole response, and Stream gives one as events.
	Join(req *Request, reply Reply) engine.JSON
	Stream(req *Request, response engine.JSON) []Event
	// Refuse returns an error as a status and a body, and as the events that end a stream. The
	// status is 200 if a client that asked for a stream is to get the events in any case.
	Refuse(p Problem) (status int, body engine.JSON, events []Event)
	// KeepAlive returns an event that says nothing. Begun says that another has gone before it.
	KeepAlive(begun bool) Event
}

// CommonAPI is the one whose settings every renderer reads. Going by way of it takes one
// translation for each API, and not one for each pair.
type CommonAPI interface {
	API
	// Compose returns a request with no messages, for a call of the gateway's own. System,
	// maxOutput and temperature are left out where they are zero.
	Compose(model, system string, maxOutput int, temperature *float64) *Request
	// Streamed returns fields that ask for a stream.
	Streamed(fields engine.JSON) engine.JSON
	// WithAttachments returns a message that has been given [Requests.Portable] blocks, as renderers need it.
	WithAttachments(m engine.Message) engine.Message
}

// commonName is that of the [CommonAPI]. Logs leave it out.
const commonName = "openai"

var apis = map[string]API{}

// RegisterAPI is for the init function of an API's package.
func RegisterAPI(api API) { apis[api.Name()] = api }

// Common returns the common API, whose package must be linked in.
func Common() CommonAPI { return apis[commonName].(CommonAPI) }

// APINamed undoes [LoggedName].
func APINamed(name string) (API, error) {
	api, known := apis[cmp.Or(name, commonName)]
	if !known {
		return nil, fmt.Errorf("this release has no API %q", name)
	}
	return api, nil
}

// LoggedName is empty for the common API, which is the only one that format 1 has.
func LoggedName(api API) string {
	if api.Name() == commonName {
		return ""
	}
	return api.Name()
}

// Unsigned is [Requests.Unsigned] for every API, since a session may have met them all.
func Unsigned(m engine.Message) (_ engine.Message, changed bool) {
	for _, name := range slices.Sorted(maps.Keys(apis)) {
		var had bool
		m, had = apis[name].Unsigned(m)
		changed = changed || had
	}
	return m, changed
}

// WithModel returns fields that name another model, or none if model is empty.
func WithModel(fields engine.JSON, model string) engine.JSON {
	return fields.With("model", TextOrAbsent(model))
}

// MessagePart is what can be wrong with a message that is well formed.
type MessagePart int

// The parts.
const (
	PartRole MessagePart = iota
	PartCalls
	PartCallID
)
