package wire

import "bytes"

// Depth returns how deeply the JSON text nests. The text need not be valid.
func Depth(text []byte) int {
	depth, deepest := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = closingQuote(text, i)
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
	}
	return deepest
}

// closingQuote returns where the string that opens at i closes, or the text's length.
func closingQuote(text []byte, i int) int {
	for {
		n := bytes.IndexByte(text[i+1:], '"')
		if n < 0 {
			return len(text)
		}
		i += 1 + n
		if backslashes := i - len(bytes.TrimRight(text[:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}
