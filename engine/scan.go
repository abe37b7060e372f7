package engine

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"
)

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
			n = stringEnd(data, bytes.IndexByte)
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

// cut splits off the leading value and drops the separator after it.
func (j JSON) cut() (value, rest JSON) {
	depth := 0
	for i := 0; i < len(j); i++ {
		switch j[i] {
		case '"':
			i += stringEnd(string(j[i:]), strings.IndexByte) - 1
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
func stringEnd[S ~string | ~[]byte](s S, index func(S, byte) int) int {
	for end := 1; ; {
		n := index(s[end:], '"')
		if n < 0 {
			return len(s)
		}
		end += n + 1
		backslashes := 0
		for s[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}
