package responses

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// ReadWhole reads a response that came as one valid JSON document.
func ReadWhole(doc string, out *chat.Outlet) (*chat.Reply, error) {
	root := gjson.Parse(wire.Compact(doc))
	if !root.Get("output.0").Exists() && root.Get("status").Str != "incomplete" {
		if err := chat.EmbeddedError(root); err != nil {
			return nil, err
		}
	}
	if !root.Get("output").IsArray() {
		return nil, wire.Cutf("has no output: %s", doc)
	}
	return newReply(out).finish(root, "")
}

// ReadStream has no end marker to go by: the last event holds the whole response.
func ReadStream(next wire.Events, out *chat.Outlet) (*chat.Reply, error) {
	r := newReply(out)
	for r.Err == nil {
		ev, err := next()
		root := gjson.Parse(ev.Data)
		switch kind := cmp.Or(root.Get("type").Str, ev.Name); {
		case errors.Is(err, io.EOF) || ev.Data == wire.DoneMarker:
			return nil, wire.Cutf("ended before the response was complete")
		case err != nil:
			return nil, err
		case kind == "error" || kind == "response.error" || ev.IsJSON && chat.IsSet(root.Get("error")):
			return nil, &wire.ReportedError{Body: ev.Data}
		case kind == "ping" || kind == "keepalive":
		case !ev.IsJSON || !root.IsObject():
			return nil, wire.Cutf("has an event that is not a JSON object: %s", ev.Data)
		case kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed":
			return r.finish(root.Get("response"), strings.TrimPrefix(kind, "response."))
		default:
			r.event(kind, root)
		}
	}
	return nil, r.Err
}

// cutReason returns the finish reason of a response that was cut short, "" for one
// that is complete, and an error for any other.
func cutReason(response gjson.Result, announced string) (string, error) {
	switch status := cmp.Or(response.Get("status").Str, announced, "completed"); {
	case chat.IsSet(response.Get("error")):
		return "", &wire.ReportedError{Body: `{"error":` + response.Get("error").Raw + `}`}
	case status == "failed" || status == "cancelled" || announced == "failed":
		return "", wire.Failf(wire.KindRefused, "the upstream's response failed or was cancelled, with no explanation")
	case !response.IsObject() || status != "completed" && status != "incomplete":
		return "", wire.Cutf("holds no finished response")
	case status == "completed":
		return "", nil
	case response.Get("incomplete_details.reason").Str == "content_filter":
		return "content_filter", nil
	}
	return "length", nil
}

// chatUsage renames the counts. Those of the input cover the whole thread.
func chatUsage(usage gjson.Result) engine.JSON {
	count := func(path string) engine.JSON {
		if n := usage.Get(path); n.Type == gjson.Number {
			return engine.JSON(n.Raw)
		}
		return ""
	}
	return cmp.Or(engine.ObjectOf(
		"prompt_tokens", count("input_tokens"), "completion_tokens", count("output_tokens"), "total_tokens", count("total_tokens"),
		"prompt_tokens_details", engine.ObjectOf("cached_tokens", count("input_tokens_details.cached_tokens")),
		"completion_tokens_details", engine.ObjectOf("reasoning_tokens", count("output_tokens_details.reasoning_tokens"))), "{}")
}
