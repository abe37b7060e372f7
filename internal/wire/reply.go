package wire

import (
	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
)

// Call is a rendered prompt on its way to a model.
type Call struct {
	// Model is the name that clients use.
	Model string
	// Body is sent byte for byte.
	Body []byte
	// Relay is set when the client wants a stream. It gets each chunk as it arrives, and may keep it.
	Relay func(Chunk) error
	// HideUsage says that Body asks for usage and the client did not, so no chunk is to have it.
	HideUsage bool
}

// Event is one server-sent event of an upstream's stream.
type Event struct {
	Name, Data string
	// IsJSON says that Data is valid JSON, on one line.
	IsJSON bool
}

// DoneMarker is the data with which OpenAI's streams end.
const DoneMarker = "[DONE]"

// Events returns a stream's next event that has data. Its error is io.EOF at a clean end.
type Events func() (Event, error)

// Chunk is a piece of a streamed reply.
type Chunk struct {
	// Data is one event for the client, in its API.
	Data []byte
	// Text is what that adds to the reply's text.
	Text string
}

// Reply is a model's complete answer.
type Reply struct {
	Message engine.Message
	// Envelope is the rest of the response, in the client's API.
	Envelope engine.JSON
	// Held is the end of a stream, which the client gets once the reply is durable.
	Held [][]byte

	// ID and Model are as the provider gave them, if it did.
	ID, Model string
	// FinishReason is in the words of OpenAI's chat, whichever API gave it.
	FinishReason string
	Usage        events.Usage
	// CachedTokens were read from the provider's cache. Most count them in the usage too, but not all.
	CachedTokens int
	// Reasoned says that the usage counts reasoning, and Unstored that the provider has not kept the reply.
	Reasoned, Unstored bool
}

// IsCutOff reports whether the model stopped before it had finished.
func (r Reply) IsCutOff() bool {
	return r.FinishReason == "length" || r.FinishReason == "content_filter"
}
