package events

import (
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// streamedEvent reads an event in one pass, if its members are in the order in which they
// are written. After an error, quickjson has encoding/json start again, which calls
// [Event.UnmarshalJSON].
type streamedEvent struct{ Event }

var errOtherShape = errors.New("the event is not as Turnpipe writes it")

func (e *streamedEvent) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	asWritten := true
	next := func(kind jsontext.Kind) (text string) {
		token, err := in.ReadToken()
		if asWritten = asWritten && err == nil && token.Kind() == kind; asWritten && kind == '"' {
			text = token.String()
		}
		return text
	}
	next('{')
	idName, id, typeName, kind, dataName := next('"'), next('"'), next('"'), next('"'), next('"')
	if idName != "id" || typeName != "type" || dataName != "data" || e.begin(id, kind) != nil || jsonv2.UnmarshalDecode(in, e.Data) != nil {
		return errOtherShape
	}
	if next('}'); !asWritten {
		return errOtherShape
	}
	return nil
}
