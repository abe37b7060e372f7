package explain

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxQueryBytes bounds the text that is looked for.
const MaxQueryBytes = 64 << 10

const (
	// A preview has up to previewRunes, and begins up to leadRunes before the match.
	previewRunes = 160
	leadRunes    = 48
	ellipsis     = "…"
)

// Query is text to look for. Case does not count, and any run of white space equals any other.
// The zero value finds nothing.
type Query struct{ folded string }

// NewQuery leaves out the ellipses that a copied preview has at its ends.
func NewQuery(text string) (Query, error) {
	if len(text) > MaxQueryBytes || !utf8.ValidString(text) {
		return Query{}, fmt.Errorf("the text to find must be at most %d bytes of UTF-8", MaxQueryBytes)
	}
	text = oneLine(text)
	if text == "" {
		return Query{}, errors.New("the text to find is blank")
	}
	if inner := strings.Trim(text, ellipsis+" "); inner != "" {
		text = inner
	}
	return Query{lower(text)}, nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// lower keeps each character in its place. It goes by way of the capital, which two small letters may share, as σ and ς do.
func lower(text string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, text)
}

// find returns the first match with the words around it, on one line.
func (q Query) find(text string) (preview string, found bool) {
	if q.folded == "" {
		return "", false
	}
	text = oneLine(text)
	before, _, found := strings.Cut(lower(text), q.folded)
	if !found {
		return "", false
	}
	runes := []rune(text)
	start := max(0, utf8.RuneCountInString(before)-leadRunes)
	end := min(len(runes), start+previewRunes)
	preview = string(runes[start:end])
	if start > 0 {
		preview = ellipsis + preview
	}
	if end < len(runes) {
		preview += ellipsis
	}
	return preview, true
}

// findIn is [Query.find] for the first of several texts that has a match.
func (q Query) findIn(texts []string) (preview string, found bool) {
	for _, text := range texts {
		if preview, found = q.find(text); found {
			break
		}
	}
	return preview, found
}
