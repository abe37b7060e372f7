package chat

import (
	"encoding/json"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Upstream JSON is checked once with encoding/json, whose nesting limit gjson
// lacks, and from then on handled as text so that it keeps its spelling.
// That rules out engine.JSON, which holds only the canonical form.

// setRaw sets a field of a JSON object to the JSON value raw. Paths are
// constants and doc is a checked object, which leaves sjson no way to fail.
func setRaw(doc, path, raw string) string {
	out, _ := sjson.SetRaw(doc, path, raw)
	return out
}

// unset removes a field, on the same terms as setRaw.
func unset(doc, path string) string {
	out, _ := sjson.Delete(doc, path)
	return out
}

func quote(s string) string {
	raw, _ := json.Marshal(s) // a string always marshals
	return string(raw)
}

// editEach applies edit to each object in the array at path and stops at its
// first error. An edit to "" removes its object. The array is rewritten once, and only
// if something changed.
func editEach(doc, path string, edit func(gjson.Result) (string, error)) (string, error) {
	array := gjson.Get(doc, path)
	if !array.IsArray() {
		return doc, nil
	}
	var items []string
	changed := false
	for _, item := range array.ForEach {
		if !item.IsObject() {
			return "", wire.Cutf("has an entry in %s that is not an object", path)
		}
		edited, err := edit(item)
		if err != nil {
			return "", err
		}
		changed = changed || edited != item.Raw
		if edited != "" {
			items = append(items, edited)
		}
	}
	if !changed {
		return doc, nil
	}
	return setRaw(doc, path, wire.Array(items)), nil
}

// TokenCount treats a count that no model could have as unknown.
func TokenCount(v gjson.Result) int {
	const maxTokens = 1 << 30
	if n := v.Int(); n > 0 && n <= maxTokens {
		return int(n)
	}
	return 0
}
