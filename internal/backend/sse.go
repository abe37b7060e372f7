package backend

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

const doneMarker = "[DONE]"

// event is one server-sent event.
type event struct {
	name string
	data string // on one line when isJSON
	// isJSON says that data is valid JSON.
	isJSON bool
}

// nextEvent returns the next event that has data, or the reader's error, which
// is io.EOF at a clean end. It sets no limit of its own: the body is bounded.
//
// An event whose first line is complete is returned without waiting for the
// blank line, which some servers leave out.
func nextEvent(r *bufio.Reader) (event, error) {
	var name string
	var data []byte
	for {
		line, err := r.ReadBytes('\n')
		line = bytes.TrimSpace(line)
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch {
		case bytes.HasPrefix(line, []byte("{")):
			// A server that fails mid-stream may write its error unframed.
			field, value = []byte("data"), line
		case string(field) == "error":
			field, name = []byte("data"), "error"
		}
		value = bytes.TrimSpace(value)

		switch {
		case string(field) == "event":
			name = string(value)
		case string(field) != "data" || len(value) == 0:
			// A comment, an id, a retry hint or a blank line.
		case len(data) > 0:
			data = append(append(data, '\n'), value...)
		case string(value) == doneMarker:
			return event{data: doneMarker}, nil
		case json.Valid(value):
			return event{name: name, data: oneLine(value), isJSON: true}, nil
		default:
			data = value
		}

		if len(line) > 0 && err == nil {
			continue
		}
		switch {
		case json.Valid(data):
			return event{name: name, data: oneLine(data), isJSON: true}, nil
		case len(data) > 0 && (err == nil || name == "error" && errors.Is(err, io.EOF)):
			return event{name: name, data: string(data)}, nil
		case err != nil:
			// Half an event is dropped. Whether the reply is whole without it
			// is for the caller to judge.
			return event{}, err
		}
		name = ""
	}
}

// oneLine leaves JSON as it is unless it holds a line break, which a client
// would take for the end of the data.
func oneLine(data []byte) string {
	if bytes.ContainsAny(data, "\r\n") {
		return compact(string(data))
	}
	return string(data)
}
