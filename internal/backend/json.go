package backend

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Upstream JSON is checked once with encoding/json, whose nesting limit gjson
// lacks, and from then on handled as text so that it keeps its spelling.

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

// compact returns valid JSON on one line, and "" for anything else.
func compact(raw string) string {
	var buf bytes.Buffer
	if json.Compact(&buf, []byte(raw)) != nil {
		return ""
	}
	return buf.String()
}

func jsonArray(items []string) string { return "[" + strings.Join(items, ",") + "]" }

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
			return "", cutError("has an entry in %s that is not an object", path)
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
	return setRaw(doc, path, jsonArray(items)), nil
}

// excerpt returns s as one line of valid UTF-8, of at most maxBytes.
func excerpt(s string, maxBytes int) string {
	const ellipsis = "…"
	var line []byte
	for word := range strings.FieldsSeq(strings.ToValidUTF8(s, "\uFFFD")) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		line = append(line, word[:min(len(word), maxBytes+1)]...)
		if len(line) > maxBytes {
			end := maxBytes - len(ellipsis)
			if end < 0 {
				return ""
			}
			for !utf8.RuneStart(line[end]) {
				end--
			}
			return string(line[:end]) + ellipsis
		}
	}
	return string(line)
}
