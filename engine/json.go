package engine

import (
	"bytes"
	"encoding/json"
	"iter"
	"strings"
	"unicode/utf8"
)

// JSON is one JSON value in canonical form: no white space, and strings escaped
// only where they must be. Member order and number spelling are kept. The zero
// value means "absent".
//
// Being a string, it can be shared and compared freely. Being canonical, it
// renders to the same bytes whichever encoders it has passed through. Make
// values with [ParseJSON], [JSONString] and [JSON.With].
type JSON string

// ParseJSON checks data and returns its canonical form. Invalid UTF-8 becomes
// U+FFFD, as in encoding/json.
func ParseJSON(data []byte) (JSON, error) {
	if !json.Valid(skeleton(data)) {
		return "", json.Unmarshal(data, new(json.RawMessage))
	}
	return canonical(data), nil
}

// skeleton returns data without the ordinary characters of its strings, which is valid
// if data is. They are most of a conversation, and encoding/json checks them one by one.
func skeleton(data []byte) []byte {
	out := make([]byte, 0, 128+len(data)/8)
	for inString := false; len(data) > 0; {
		n := 1
		if inString {
			if data = data[plainLength(data):]; len(data) == 0 {
				break
			}
			inString = data[0] != '"'
			if bytes.HasPrefix(data, []byte(`\u`)) {
				n = len(`\u0000`)
			} else if data[0] == '\\' {
				n = len(`\n`)
			}
		} else if n, inString = bytes.IndexByte(data, '"')+1, true; n == 0 {
			n = len(data)
		}
		n = min(n, len(data))
		out, data = append(out, data[:n]...), data[n:]
	}
	return out
}

// canonical requires valid JSON.
func canonical(data []byte) JSON {
	var out strings.Builder
	out.Grow(len(data))
	for len(data) > 0 {
		n := 1
		switch data[0] {
		case ' ', '\t', '\r', '\n':
		case '"':
			n = stringEnd(data)
			literal := data[:n]
			if bytes.Contains(literal, []byte(`\u`)) || bytes.Contains(literal, []byte(`\/`)) || !utf8.Valid(literal) {
				var text string
				_ = json.Unmarshal(literal, &text) // valid, so it cannot fail
				literal = AppendJSONString(nil, text)
			}
			out.Write(literal)
		default:
			out.WriteByte(data[0])
		}
		data = data[n:]
	}
	return JSON(out.String())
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
		if dst = append(dst, text[:n]...); n == len(text) {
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

// plainLength returns how many bytes come before the first quote, backslash or control
// character. Every byte of a prompt passes here, so it looks at eight at a time.
func plainLength[S ~string | ~[]byte](s S) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(s); n += 8 {
		b := s[n : n+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 | uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		// A byte's high bit survives only if subtracting made it wrap around.
		if ((word-' '*ones)|((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&^word&highs != 0 {
			break
		}
	}
	for n < len(s) && s[n] >= ' ' && s[n] != '"' && s[n] != '\\' {
		n++
	}
	return n
}

// Text returns the value of a JSON string, and false for anything else.
func (j JSON) Text() (string, bool) {
	if len(j) < 2 || j[0] != '"' {
		return "", false
	}
	if !strings.Contains(string(j), `\`) {
		return string(j[1 : len(j)-1]), true
	}
	var text string
	err := json.Unmarshal([]byte(j), &text)
	return text, err == nil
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
			if element, rest = rest.cut(); !yield(element) {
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
	var out object
	for n, v := range j.Members() {
		if n == name {
			v, value = value, ""
		}
		out.add(n, v)
	}
	out.add(name, value)
	return out.json()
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

// cut splits off the leading value and drops the separator after it.
func (j JSON) cut() (value, rest JSON) {
	depth := 0
	for i := 0; i < len(j); i++ {
		switch j[i] {
		case '"':
			i += stringEnd(j[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return j[:i], ""
			}
		case ',', ':':
			if depth == 0 {
				return j[:i], j[i+1:]
			}
		}
	}
	return j, ""
}

// stringEnd returns the length of the string literal that s starts with.
func stringEnd[S ~string | ~[]byte](s S) int {
	for i := 1; i < len(s); i++ {
		if i += plainLength(s[i:]); i == len(s) {
			break
		}
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(s)
}
