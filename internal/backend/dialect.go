package backend

import (
	"bufio"
	"net/http"
)

// dialect is what differs between the APIs over HTTP.
type dialect struct {
	// path is where calls go, after the base URL.
	path string
	// sign adds the key, which may be empty, and the API's own headers.
	sign func(h http.Header, key string)
	// readWhole and readStream return a chat.completion, and pass its chunks to out.
	readWhole, readStream func(r *bufio.Reader, out *outlet) ([]byte, error)
}

var dialects = map[API]dialect{
	APIOpenAI:    {chatPath, signAsBearer, readWhole, readStream},
	APIAnthropic: {"messages", signForAnthropic, readAnthropicWhole, readAnthropicStream},
	APIResponses: {responsesPath, signAsBearer, readResponse, readResponseStream},
}

func signAsBearer(h http.Header, key string) {
	if key != "" {
		h.Set("Authorization", "Bearer "+key)
	}
}
