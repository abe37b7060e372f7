package engine

import (
	"cmp"
	"encoding/json"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON is one JSON value in canonical form: no white space, and strings escaped
// only where they must be. Member order and number spelling are kept. The zero
// value means "absent".
//
// Being a string, it can be shared and compared freely. Being canonical, it
// renders to the same bytes whichever encoders it has passed through. Make
// values with [ParseJSON], [JSONString], [Object] and [JSON.With].
type JSON string

// ParseJSON checks data and returns its canonical form. Invalid UTF-8 becomes
// U+FFFD, as in encoding/json.
func ParseJSON(data []byte) (JSON, error) {
	// jsontext's shortest form is the canonical one. Logged prompts depend on its
	// staying so, which FuzzParseJSON checks against [AppendJSONString].
	canonical, err := jsontext.AppendFormat(nil, data, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		// Clients are shown this error, in encoding/json's familiar words.
		return "", cmp.Or(json.Unmarshal(data, new(json.RawMessage)), err)
	}
	return JSON(canonical), nil
}

// JSONString returns text as a JSON string.
func JSONString(text string) JSON {
	return JSON(AppendJSONString(make([]byte, 0, len(text)+2), text))
}

// AppendJSONString appends text to dst as [JSONString] would write it.
func AppendJSONString(dst []byte, text string) []byte {
	// This is not left to encoding/json, whose escapes have changed between Go
	// releases: logged prompts must render to the same bytes for good.
	const hex = "0123456789abcdef"
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	dst = append(dst, '"')
	for {
		n := plainLength(text)
		dst = append(dst, text[:n]...)
		if n == len(text) {
			return append(dst, '"')
		}
		c := text[n]
		if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', `"\bfnrt`[short])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
		text = text[n+1:]
	}
}

// Text returns the value of a JSON string, and false for anything else.
func (j JSON) Text() (string, bool) {
	if len(j) < 2 || j[0] != '"' {
		return "", false
	}
	if !strings.Contains(string(j), `\`) {
		return string(j[1 : len(j)-1]), true
	}
	text, _ := jsontext.AppendUnquote(nil, j) // a canonical string is valid
	return string(text), true
}

// IsObject reports whether j is an object.
func (j JSON) IsObject() bool { return j != "" && j[0] == '{' }

// IsArray reports whether j is an array.
func (j JSON) IsArray() bool { return j != "" && j[0] == '[' }

// Elements yields the elements of an array, and nothing for other values.
func (j JSON) Elements() iter.Seq[JSON] {
	return func(yield func(JSON) bool) {
		if !j.IsArray() {
			return
		}
		for rest := j[1:]; len(rest) > 1; {
			var element JSON
			element, rest = rest.cut()
			if !yield(element) {
				return
			}
		}
	}
}

// Members yields the members of an object in order, and nothing for other values.
func (j JSON) Members() iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		if !j.IsObject() {
			return
		}
		for rest := j[1:]; len(rest) > 1; {
			var key, value JSON
			key, rest = rest.cut()
			value, rest = rest.cut()
			if name, _ := key.Text(); !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the named member of an object, or the zero value.
func (j JSON) Get(name string) (value JSON) {
	for n, v := range j.Members() {
		if n == name {
			value = v
		}
	}
	return value
}

// With returns the object j with one member replaced, or added at the end. The
// zero value removes the member, and an object left with none is absent.
func (j JSON) With(name string, value JSON) JSON {
	var out Object
	for n, v := range j.Members() {
		if n == name {
			v, value = value, ""
		}
		out.Add(n, v)
	}
	out.Add(name, value)
	return out.JSON()
}

// MarshalJSON implements [json.Marshaler]. An absent value is null.
func (j JSON) MarshalJSON() ([]byte, error) {
	if j == "" {
		return []byte("null"), nil
	}
	return []byte(j), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (j *JSON) UnmarshalJSON(data []byte) (err error) {
	*j, err = ParseJSON(data)
	return err
}
