package backend

import (
	"context"
	"net/http"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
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
	// relay's own, or an [*wire.Failure]. Events may have been relayed before it.
	Complete(context.Context, wire.Call) (wire.Reply, error)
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

// dialect is what differs between the APIs over HTTP.
type dialect struct {
	api wire.API
	// path is where calls go, after the base URL.
	path string
	// sign adds the key, which may be empty, and the API's own headers.
	sign func(h http.Header, key string)
	// readWhole and readStream pass the reply to the outlet as they read.
	readWhole  func(doc string, out *wire.Outlet) (wire.Reply, error)
	readStream func(next wire.Events, out *wire.Outlet) (wire.Reply, error)
}

var dialects = map[API]dialect{
	APIOpenAI:    {chat.API, chatPath, signAsBearer, chat.ReadWhole, chat.ReadStream},
	APIAnthropic: {anthropic.API, "messages", signForAnthropic, anthropic.ReadWhole, anthropic.ReadStream},
	APIResponses: {responses.API, "responses", signAsBearer, responses.ReadWhole, responses.ReadStream},
}

func signAsBearer(h http.Header, key string) {
	if key != "" {
		h.Set("Authorization", "Bearer "+key)
	}
}

func signForAnthropic(h http.Header, key string) {
	h.Set("Anthropic-Version", "2023-06-01")
	if key != "" {
		h.Set("X-Api-Key", key)
	}
}
