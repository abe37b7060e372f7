package wire

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/turnpipe/turnpipe/engine"
)

// Number returns n as JSON.
func Number[N int | int64](n N) engine.JSON { return engine.JSON(strconv.FormatInt(int64(n), 10)) }

// Array returns the JSON array of elements.
func Array[JSON ~string](elements []JSON) JSON {
	list := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, element...)
	}
	return JSON(append(list, ']'))
}

// ArrayOrAbsent is [Array] for a member that is left out when it has no elements.
func ArrayOrAbsent[JSON ~string](elements []JSON) JSON {
	if len(elements) == 0 {
		return ""
	}
	return Array(elements)
}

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

// Compact returns valid JSON on one line, and "" for anything else.
func Compact(raw string) string {
	var buf bytes.Buffer
	if json.Compact(&buf, []byte(raw)) != nil {
		return ""
	}
	return buf.String()
}

// Count reads a number that cannot be negative, and gives 0 for anything else.
func Count(j engine.JSON) int {
	n, _ := strconv.ParseFloat(string(j), 64)
	return int(min(max(n, 0), 1<<30))
}
