package backend

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const anthropicVersion = "2023-06-01"

// anthropicStatuses has the status of each type of error, which a stream cannot give.
var anthropicStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"request_too_large":     http.StatusRequestEntityTooLarge,
	"rate_limit_error":      http.StatusTooManyRequests,
	"api_error":             http.StatusInternalServerError,
	"overloaded_error":      529,
}

func signForAnthropic(h http.Header, key string) {
	h.Set("Anthropic-Version", anthropicVersion)
	if key != "" {
		h.Set("X-Api-Key", key)
	}
}

func anthropicError(body string) *wire.Failure {
	return parseError(cmp.Or(anthropicStatuses[gjson.Get(body, "error.type").Str], http.StatusOK), []byte(body))
}

// readAnthropicWhole reads a message that came as one JSON document.
func readAnthropicWhole(r *bufio.Reader, out *outlet) ([]byte, error) {
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	doc := compact(strings.ToValidUTF8(string(body), "\uFFFD"))
	message := gjson.Parse(doc)
	switch {
	case doc == "":
		return nil, cutError("is neither complete JSON nor a stream: %s", plainText(string(body)))
	case isSet(message.Get("error")):
		return nil, anthropicError(doc)
	case !message.Get("content").IsArray():
		return nil, cutError("is not a message of Anthropic's API: %s", doc)
	}
	reply := anthropicReply{out: out}
	if err := reply.begin(message); err != nil {
		return nil, err
	}
	return reply.end(true)
}

// readAnthropicStream folds a message's events into a completion.
func readAnthropicStream(r *bufio.Reader, out *outlet) ([]byte, error) {
	reply := anthropicReply{out: out}
	for {
		ev, err := nextEvent(r)
		switch {
		case err != nil && reply.stopReason != "":
			// However the connection ended, the model had said all it would.
			return reply.end(false)
		case errors.Is(err, io.EOF):
			return nil, cutError("ended before a stop reason or message_stop")
		case err != nil:
			return nil, err
		case ev.name == "error":
			return nil, anthropicError(ev.data)
		case !ev.isJSON:
			return nil, cutError("has an event that is not JSON: %s", ev.data)
		}
		root := gjson.Parse(ev.data)
		switch kind := cmp.Or(root.Get("type").Str, ev.name); {
		case isSet(root.Get("error")):
			return nil, anthropicError(ev.data)
		case kind == "message_stop":
			return reply.end(true)
		default:
			if err := reply.event(kind, root); err != nil {
				return nil, err
			}
		}
	}
}

// event passes over pings, and the types that later versions of the API may add.
func (a *anthropicReply) event(kind string, root gjson.Result) error {
	if strings.HasPrefix(kind, "content_block_") {
		opens := kind == "content_block_start"
		if a.envelope == "" || !opens && (a.block == nil || a.block.index != root.Get("index").Int()) {
			return cutError("has a %s out of its order", kind)
		}
	}
	switch kind {
	case "message_start":
		return a.begin(root.Get("message"))
	case "content_block_start":
		return a.openBlock(root.Get("index").Int(), root.Get("content_block"))
	case "content_block_delta":
		return a.extendBlock(root.Get("delta"))
	case "content_block_stop":
		return a.closeBlock()
	case "message_delta":
		a.note(root.Get("delta"), root.Get("usage"))
	}
	return nil
}
