package backend

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const responsesPath = "responses"

var forgottenThread = anyOf(
	`previous ?response`,
	`\b(response|item|history node|conversation)\b.{0,100}(not found|expired|does not exist|no longer)`,
	`(unknown|no such|could not find) response`,
	`no tool (call|output) found`,
)

// noticeForgotten reclassifies an error of the Responses API that blames the thread.
func noticeForgotten(e *wire.Failure) {
	text := normalise(e.Param + " " + e.Code + " " + e.Message)
	if e.Kind == wire.KindRefused && e.Cause == "" && (forgottenThread.MatchString(text) || e.Type == "not_found_error") {
		e.Kind = wire.KindForgotten
	}
}

// readResponse reads a response that came as one JSON document.
func readResponse(r *bufio.Reader, out *outlet) ([]byte, error) {
	body, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	doc := strings.ToValidUTF8(string(body), "\uFFFD")
	if !json.Valid([]byte(doc)) {
		return nil, cutError("is neither complete JSON nor a stream: %s", plainText(doc))
	}
	root := gjson.Parse(compact(doc))
	if !root.Get("output.0").Exists() && root.Get("status").Str != "incomplete" {
		if failure, ok := embeddedError(root); ok {
			return nil, failure
		}
	}
	if !root.Get("output").IsArray() {
		return nil, cutError("has no output: %s", doc)
	}
	return newResponseFold(out).finish(root, "")
}

// readResponseStream has no end marker to go by: the last event holds the whole response.
func readResponseStream(r *bufio.Reader, out *outlet) ([]byte, error) {
	f := newResponseFold(out)
	for f.err == nil {
		ev, err := nextEvent(r)
		root := gjson.Parse(ev.data)
		switch kind := cmp.Or(root.Get("type").Str, ev.name); {
		case errors.Is(err, io.EOF) || ev.data == doneMarker:
			return nil, cutError("ended before the response was complete")
		case err != nil:
			return nil, err
		case kind == "error" || kind == "response.error" || ev.isJSON && isSet(root.Get("error")):
			return nil, parseError(http.StatusOK, []byte(ev.data))
		case kind == "ping" || kind == "keepalive":
		case !ev.isJSON || !root.IsObject():
			return nil, cutError("has an event that is not a JSON object: %s", ev.data)
		case kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed":
			return f.finish(root.Get("response"), strings.TrimPrefix(kind, "response."))
		default:
			f.event(kind, root)
		}
	}
	return nil, f.err
}

// responseEnding returns the finish reason of a response that was cut short, "" for one
// that is complete, and an error for any other.
func responseEnding(response gjson.Result, announced string) (string, error) {
	switch status := cmp.Or(response.Get("status").Str, announced, "completed"); {
	case isSet(response.Get("error")):
		return "", parseError(http.StatusOK, []byte(`{"error":`+response.Get("error").Raw+`}`))
	case status == "failed" || status == "cancelled" || announced == "failed":
		return "", gatewayError(wire.KindRefused, "the upstream's response failed or was cancelled, with no explanation")
	case !response.IsObject() || status != "completed" && status != "incomplete":
		return "", cutError("holds no finished response")
	case status == "completed":
		return "", nil
	case response.Get("incomplete_details.reason").Str == "content_filter":
		return "content_filter", nil
	}
	return "length", nil
}

// responseUsage renames the counts. Those of the input cover the whole thread.
func responseUsage(usage gjson.Result) string {
	renamed := "{}"
	for _, name := range [][2]string{
		{"input_tokens", "prompt_tokens"}, {"output_tokens", "completion_tokens"}, {"total_tokens", "total_tokens"},
		{"input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens"},
		{"output_tokens_details.reasoning_tokens", "completion_tokens_details.reasoning_tokens"},
	} {
		if count := usage.Get(name[0]); count.Type == gjson.Number {
			renamed = setRaw(renamed, name[1], count.Raw)
		}
	}
	return renamed
}
