// Package quickjson decodes as encoding/json does, in about half the time. It is for what
// every turn decodes: frames, heads, calls and results.
package quickjson

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// The old way of reporting errors costs a second pass over the input.
var options = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Unmarshal is [json.Unmarshal], errors included. After one, value may be partly filled.
func Unmarshal(text []byte, value any) error {
	if Try(text, value) {
		return nil
	}
	return json.Unmarshal(text, value)
}

// Try is the quick decoder alone, which gives up at the first error.
func Try(text []byte, value any) bool { return jsonv2.Unmarshal(text, value, options) == nil }
