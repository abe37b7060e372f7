package anthropic

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// errorStatuses has the status of each type of error, which a stream cannot give.
var errorStatuses = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"request_too_large":     http.StatusRequestEntityTooLarge,
	"rate_limit_error":      http.StatusTooManyRequests,
	"api_error":             http.StatusInternalServerError,
	"overloaded_error":      529,
}

func reportedError(body string) error {
	return &wire.ReportedError{Status: errorStatuses[gjson.Get(body, "error.type").Str], Body: body}
}

// ReadWhole reads a message that came as one valid JSON document.
func ReadWhole(doc string, out *chat.Outlet) (*chat.Reply, error) {
	message := gjson.Parse(wire.Compact(doc))
	switch {
	case chat.IsSet(message.Get("error")):
		return nil, reportedError(message.Raw)
	case !message.Get("content").IsArray():
		return nil, wire.Cutf("is not a message of Anthropic's API: %s", message.Raw)
	}
	r := reply{Recaster: chat.Recaster{Out: out}}
	r.begin(message)
	return r.end(true)
}

// ReadStream reads a message from its events.
func ReadStream(next wire.Events, out *chat.Outlet) (*chat.Reply, error) {
	r := reply{Recaster: chat.Recaster{Out: out}}
	for r.Err == nil {
		ev, err := next()
		root := gjson.Parse(ev.Data)
		switch kind := cmp.Or(root.Get("type").Str, ev.Name); {
		case err != nil && r.stopReason != "":
			// However the connection ended, the model had said all it would.
			return r.end(false)
		case errors.Is(err, io.EOF):
			return nil, wire.Cutf("ended before a stop reason or message_stop")
		case err != nil:
			return nil, err
		case ev.Name == "error" || ev.IsJSON && chat.IsSet(root.Get("error")):
			return nil, reportedError(ev.Data)
		case !ev.IsJSON:
			return nil, wire.Cutf("has an event that is not JSON: %s", ev.Data)
		case kind == "message_stop":
			return r.end(true)
		case kind == "message_start" && r.Envelope != "":
			return nil, wire.Cutf("begins twice")
		case strings.HasPrefix(kind, "content_block_") && !r.expects(kind, root.Get("index").Int()):
			return nil, wire.Cutf("has a %s out of its order", kind)
		default:
			r.event(kind, root)
		}
	}
	return nil, r.Err
}

// expects reports whether an event about the block with that index can come now.
func (r *reply) expects(kind string, index int64) bool {
	return r.Envelope != "" && (kind == "content_block_start" || r.open != nil && r.open.index == index)
}

// event passes over pings, and the types that later versions of the API may add.
func (r *reply) event(kind string, root gjson.Result) {
	switch kind {
	case "message_start":
		r.begin(root.Get("message"))
	case "content_block_start":
		r.openBlock(root.Get("index").Int(), root.Get("content_block"))
	case "content_block_delta":
		r.extendBlock(root.Get("delta"))
	case "content_block_stop":
		r.closeBlock()
	case "message_delta":
		r.update(root.Get("delta"), root.Get("usage"))
	}
}
