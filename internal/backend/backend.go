package backend

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Backend is somewhere that models are served. It is safe for concurrent use.
type Backend interface {
	// Name identifies it in logs and errors, and holds no credentials.
	Name() string
	// API is what it speaks.
	API() API
	// Capabilities lists what the host can do for an engine there.
	Capabilities() []engine.Capability
	// Complete calls a model and reads its whole answer. The error is ctx's, the
	// relay's own, or an [*wire.Failure]. Chunks may have been relayed before it.
	Complete(context.Context, Request) (*chat.Reply, error)
	// Probe reports whether it can be reached, and calls no model.
	Probe(context.Context) error
	// Close releases what is idle. Calls in flight are not affected.
	Close()
}

// API is a protocol that a [Client] speaks.
type API string

// The APIs. The zero value is [APIOpenAI].
const (
	APIOpenAI    API = "openai"
	APIAnthropic API = "anthropic"
	APIResponses API = "responses"
)
