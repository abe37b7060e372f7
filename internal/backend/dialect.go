package backend

import (
	"net/http"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// dialect is what differs between the APIs over HTTP.
type dialect struct {
	// path is where calls go, after the base URL.
	path string
	// sign adds the key, which may be empty, and the API's own headers.
	sign func(h http.Header, key string)
	// readWhole and readStream pass the reply's chunks to the outlet as they read.
	readWhole  func(doc string, out *chat.Outlet) (*chat.Reply, error)
	readStream func(next wire.Events, out *chat.Outlet) (*chat.Reply, error)
}

var dialects = map[API]dialect{
	APIOpenAI:    {chatPath, signAsBearer, chat.ReadWhole, chat.ReadStream},
	APIAnthropic: {"messages", signForAnthropic, anthropic.ReadWhole, anthropic.ReadStream},
	APIResponses: {"responses", signAsBearer, responses.ReadWhole, responses.ReadStream},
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
