package resent

import (
	"bytes"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// Nothing here checks JSON. On text that is not valid it finds wrong places, and the parser then refuses that text.

const whiteSpace = " \t\r\n"

// enter returns the place after the bracket that comes next, or false if something else does.
func enter(text []byte, at int, bracket byte) (int, bool) {
	rest := bytes.TrimLeft(text[at:], whiteSpace)
	return len(text) - len(rest) + 1, len(rest) > 0 && rest[0] == bracket
}

// endOfValue returns the place of the comma, colon or bracket that ends the name or value at that
// place, and that byte. It is 0 if the text ends first.
func endOfValue(text []byte, at int) (end int, ender byte) {
	for depth := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = wire.ClosingQuote(text, at)
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return at, text[at]
			}
			depth--
		case ',', ':':
			if depth == 0 {
				return at, text[at]
			}
		}
	}
	return len(text), 0
}

// startsWith compares without a copy.
func startsWith(text []byte, start string) bool {
	return len(text) >= len(start) && string(text[:len(start)]) == start
}
