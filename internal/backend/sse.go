package backend

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// nextEvent returns the next event that has data, or the reader's error, which
// is io.EOF at a clean end. It sets no limit of its own: the body is bounded.
//
// An event whose first line is complete is returned without waiting for the
// blank line, which some servers leave out.
func nextEvent(r *lineReader) (wire.Event, error) {
	var name string
	var data []byte
	for {
		line, err := r.next()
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
		case string(value) == wire.DoneMarker:
			return wire.Event{Data: wire.DoneMarker}, nil
		case json.Valid(value):
			return wire.Event{Name: name, Data: oneLine(value), IsJSON: true}, nil
		default:
			data = value
		}

		if len(line) > 0 && err == nil {
			continue
		}
		switch {
		case json.Valid(data):
			return wire.Event{Name: name, Data: oneLine(data), IsJSON: true}, nil
		case len(data) > 0 && (err == nil || name == "error" && errors.Is(err, io.EOF)):
			return wire.Event{Name: name, Data: string(data)}, nil
		case err != nil:
			// Half an event is dropped. Whether the reply is whole without it
			// is for the caller to judge.
			return wire.Event{}, err
		}
		name = ""
	}
}

// oneLine leaves JSON as it is unless it holds a line break, which a client
// would take for the end of the data.
func oneLine(data []byte) string {
	if bytes.ContainsAny(data, "\r\n") {
		return wire.Compact(string(data))
	}
	return string(data)
}
