package backend

import (
	"bufio"
	"errors"
	"io"
	"net/http"

	"github.com/tidwall/gjson"
)

// readStream folds a stream into a completion, passing its chunks to out.
func readStream(r *bufio.Reader, out *outlet) ([]byte, error) {
	var f fold
	for {
		ev, err := nextEvent(r)
		switch {
		case err != nil && f.finished():
			// However the connection ended, the model had said all it would.
			return endStream(&f, false, out)
		case errors.Is(err, io.EOF):
			return nil, cutError("ended before a finish reason or %s", doneMarker)
		case err != nil:
			return nil, err
		case ev.data == doneMarker:
			return endStream(&f, true, out)
		case ev.name == "error":
			return nil, parseError(http.StatusOK, []byte(ev.data))
		case ev.name == "ping" || ev.name == "keepalive":
			continue
		}

		root := gjson.Parse(ev.data)
		if ev.isJSON {
			if failure, ok := embeddedError(root); ok {
				return nil, failure
			}
		}
		if !ev.isJSON || !root.IsObject() {
			return nil, cutError("has an event that is not a JSON object: %s", ev.data)
		}
		chunk, err := f.add(root)
		if err != nil {
			return nil, err
		}
		if err := out.send(chunk); err != nil {
			return nil, err
		}
	}
}

// endStream judges a stream that had a finish reason, [DONE], or both. With
// only one of them, arguments that do not parse show that it was cut.
func endStream(f *fold, done bool, out *outlet) ([]byte, error) {
	choices := f.sortedChoices()
	if len(choices) == 0 {
		return nil, cutError("has no choices")
	}
	for _, c := range choices {
		if finished := c.finishReason != ""; (!done || !finished) && !c.calls.whole(finished) {
			return nil, cutError("ended in the middle of a tool call")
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
	return f.completion(), nil
}

// outlet decides which chunks the client gets now, later or never.
type outlet struct {
	relay     func([]byte) error
	hideUsage bool
	held      [][]byte // bounded by the size of the reply
	err       error    // from relay, to be returned untouched
}

func (o *outlet) send(chunk string) error {
	if o.relay == nil {
		return nil
	}
	choices := gjson.Get(chunk, "choices")
	if o.hideUsage {
		if usage := gjson.Get(chunk, "usage"); usage.IsObject() && !choices.Get("0").Exists() {
			return nil
		} else if usage.Exists() {
			chunk = unset(chunk, "usage")
		}
	}
	if len(o.held) > 0 || anyFinished(choices) {
		o.held = append(o.held, []byte(chunk))
		return nil
	}
	o.err = o.relay([]byte(chunk))
	return o.err
}

func anyFinished(choices gjson.Result) bool {
	for _, choice := range choices.ForEach {
		if choice.Get("finish_reason").Str != "" {
			return true
		}
	}
	return false
}
