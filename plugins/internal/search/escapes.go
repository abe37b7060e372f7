package search

import (
	"regexp"
	"strconv"
)

var escape = regexp.MustCompile(`\\(?:u[0-9a-fA-F]{4}|.)`)

// Unescape frees the words of a piece of JSON, where a line break joins an n to the next
// word and Chinese may be written in hex. The result is only for [Words].
func Unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(sequence string) string {
		if r, err := strconv.ParseUint(sequence[2:], 16, 16); err == nil {
			return string(rune(r))
		}
		return " "
	})
}
