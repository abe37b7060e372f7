package chat

import (
	"errors"
	"io"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// ReadStream folds a stream into a completion, passing its chunks to out.
func ReadStream(next wire.Events, out *Outlet) (*Reply, error) {
	var f fold
	for {
		ev, err := next()
		switch {
		case err != nil && f.finished():
			// However the connection ended, the model had said all it would.
			return endStream(&f, false, out)
		case errors.Is(err, io.EOF):
			return nil, wire.Cutf("ended before a finish reason or %s", wire.DoneMarker)
		case err != nil:
			return nil, err
		case ev.Data == wire.DoneMarker:
			return endStream(&f, true, out)
		case ev.Name == "error":
			return nil, &wire.ReportedError{Body: ev.Data}
		case ev.Name == "ping" || ev.Name == "keepalive":
			continue
		}

		root := gjson.Parse(ev.Data)
		if ev.IsJSON {
			if err := EmbeddedError(root); err != nil {
				return nil, err
			}
		}
		if !ev.IsJSON || !root.IsObject() {
			return nil, wire.Cutf("has an event that is not a JSON object: %s", ev.Data)
		}
		if err := f.relay(root, out); err != nil {
			return nil, err
		}
	}
}

// endStream judges a stream that had a finish reason, [DONE], or both. With
// only one of them, arguments that do not parse show that it was cut.
func endStream(f *fold, done bool, out *Outlet) (*Reply, error) {
	choices := f.sortedChoices()
	if len(choices) == 0 {
		return nil, wire.Cutf("has no choices")
	}
	for _, c := range choices {
		if finished := c.finishReason != ""; (!done || !finished) && !c.calls.whole(finished) {
			return nil, wire.Cutf("ended in the middle of a tool call")
		}
	}
	for _, c := range choices {
		if c.finishReason != "" {
			continue
		}
		c.finishReason = "stop"
		if len(c.calls.list) > 0 {
			c.finishReason = "tool_calls"
		}
		if err := out.send(finishChunk(f.envelope(), c.index, c.finishReason)); err != nil {
			return nil, err
		}
	}
	return out.reply(f.completion()), nil
}
