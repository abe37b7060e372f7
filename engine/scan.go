package engine

import "strings"

// plainLength returns how many bytes come before the first quote, backslash or control
// character. Every byte of a prompt passes here, so it looks at eight at a time.
func plainLength(s string) (n int) {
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

// cut splits off the leading value and drops the separator after it. Since j is canonical,
// it checks nothing and copies nothing, where a jsontext.Decoder would do both.
func (j JSON) cut() (value, rest JSON) {
	depth := 0
	for i := 0; i < len(j); i++ {
		switch j[i] {
		case '"':
			i += stringEnd(string(j[i:])) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth < 0 {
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
func stringEnd(s string) int {
	for end := 1; ; {
		n := strings.IndexByte(s[end:], '"')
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
