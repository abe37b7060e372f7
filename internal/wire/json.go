package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Number returns n as JSON.
func Number[N int | int64](n N) engine.JSON { return engine.JSON(strconv.FormatInt(int64(n), 10)) }

// NumberIfKnown is absent for nil.
func NumberIfKnown(n *int) engine.JSON {
	if n == nil {
		return ""
	}
	return Number(*n)
}

// Array returns the JSON array of elements.
func Array[JSON ~string](elements []JSON) JSON {
	size := len("[]")
	for _, element := range elements {
		size += len(element) + len(",")
	}
	var list strings.Builder
	list.Grow(size)
	list.WriteByte('[')
	for i, element := range elements {
		if i > 0 {
			list.WriteByte(',')
		}
		list.WriteString(string(element))
	}
	list.WriteByte(']')
	return JSON(list.String())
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
			i = ClosingQuote(text, i)
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
	}
	return deepest
}

// ClosingQuote returns where the string that opens at i closes, or the text's length.
func ClosingQuote(text []byte, i int) int {
	for {
		n := bytes.IndexByte(text[i+1:], '"')
		if n < 0 {
			return len(text)
		}
		i += 1 + n
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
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

// CountsAny reports whether any member of an object is a count above 0.
func CountsAny(object engine.JSON) bool {
	for _, value := range object.Members() {
		if Count(value) > 0 {
			return true
		}
	}
	return false
}

// IsBlank is true of a value that says nothing: one that is absent, null or an empty array.
func IsBlank(j engine.JSON) bool { return j == "" || j == "null" || j == "[]" }

// TextOrAbsent returns a string for a member that is left out when it is empty.
func TextOrAbsent(text string) engine.JSON {
	if text == "" {
		return ""
	}
	return engine.JSONString(text)
}

// TextOf returns the value of a string, and "" for anything else.
func TextOf(j engine.JSON) string {
	text, _ := j.Text()
	return text
}

// Flag returns a member that is left out unless it is true.
func Flag(set bool) engine.JSON {
	if set {
		return "true"
	}
	return ""
}

var lineSeparators = strings.NewReplacer("\u2028", `\u2028`, "\u2029", `\u2029`)

// OneLine escapes the characters at which some clients would end an event's line.
func OneLine(j engine.JSON) string { return lineSeparators.Replace(string(j)) }
