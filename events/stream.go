package events

import (
	"encoding/json"
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnpipe/turnpipe/internal/quickjson"
)

// decodeFrame reads a frame in one pass if it is as Turnpipe writes it. Any other is left
// to [Event.UnmarshalJSON], which takes members in any order and says what is wrong.
func decodeFrame(text []byte) (wire wireFrame, err error) {
	var quick struct {
		wireFrame
		Events []streamedEvent `json:"events"`
	}
	if !quickjson.Try(text, &quick) {
		err = json.Unmarshal(text, &wire)
		return wire, err
	}
	quick.Frame.Events = plain(quick.Events)
	return quick.wireFrame, nil
}

// decodeBody does the same for events that are stored apart from their frame.
func decodeBody(text []byte) (list []Event, err error) {
	var quick []streamedEvent
	if !quickjson.Try(text, &quick) {
		err = json.Unmarshal(text, &list)
		return list, err
	}
	return plain(quick), nil
}

func plain(streamed []streamedEvent) []Event {
	list := make([]Event, len(streamed))
	for i, e := range streamed {
		list[i] = Event(e)
	}
	return list
}

// streamedEvent is only for [quickjson.Try]. Its error leaves the decoder in mid-value, and
// from Go 1.27 encoding/json would call the method too, and go on from there.
type streamedEvent Event

var errOtherShape = errors.New("the event is not as Turnpipe writes it")

func (e *streamedEvent) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	asWritten := true
	next := func(kind jsontext.Kind) string {
		if !asWritten {
			return ""
		}
		token, err := in.ReadToken()
		if asWritten = err == nil && token.Kind() == kind; !asWritten || kind != '"' {
			return ""
		}
		return token.String()
	}
	next('{')
	idName, id, typeName, kind, dataName := next('"'), next('"'), next('"'), next('"'), next('"')
	if idName != "id" || typeName != "type" || dataName != "data" || (*Event)(e).begin(id, kind) != nil || jsonv2.UnmarshalDecode(in, e.Data) != nil {
		return errOtherShape
	}
	if next('}'); !asWritten {
		return errOtherShape
	}
	return nil
}
