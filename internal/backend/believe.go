package backend

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// disbelieve takes out of a failure the limits that its request does not bear out: those that the
// provider only quotes from it, and a window that it is too small to have passed. Without a
// figure an overflow is still answered with a smaller prompt, but nothing is learned.
func disbelieve(e *wire.Failure, request []byte) {
	if e.Limit == 0 && e.Allowed == 0 && e.Cause != wire.CauseCacheFull {
		return
	}
	garbled := garbleQuoted(e.Message, request)
	with, without := reclassified(e, e.Message), reclassified(e, garbled.numbers)
	isQuoted := with.Limit != without.Limit || with.Allowed != without.Allowed
	switch {
	case e.Cause == wire.CauseCacheFull:
		if reclassified(e, garbled.words).Cause != wire.CauseCacheFull {
			e.Cause = ""
		}
	case isQuoted && unwanted.MatchString(normalise(e.Code+" "+garbled.words)): // the provider's own words refuse a field
		e.Kind, e.Cause = wire.KindRefused, ""
		fallthrough
	case isQuoted, e.Kind == wire.KindOverflow && !mayHavePassed(e, engine.JSON(request)):
		e.Limit, e.Allowed, e.Requested, e.PromptTokens, e.PromptAtLeast = 0, 0, 0, 0, false
	}
}

func reclassified(e *wire.Failure, message string) *wire.Failure {
	again := &wire.Failure{Status: e.Status, Type: e.Type, Code: e.Code, Param: e.Param, Message: message}
	classify(again, gjson.Result{})
	return again
}

// references are what a request can hold that stands for more tokens than it has bytes.
var references = []string{`"previous_response_id"`, `"conversation"`, `"item_reference"`, `"file_id"`, `"image_url"`, `"file_url"`, `"source"`}

// mayHavePassed reports whether a request and its reply can need more than the window that an
// overflow names, by the provider's own count or else by the request's size.
func mayHavePassed(e *wire.Failure, request engine.JSON) bool {
	const leastBytesPerToken = 2
	tokens := max(e.PromptTokens, len(request)/leastBytesPerToken)
	for _, name := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens"} {
		tokens += chat.TokenCount(gjson.Parse(string(request.Get(name))))
	}
	return e.PromptAtLeast || tokens >= e.Limit || slices.ContainsFunc(references, func(name string) bool { return strings.Contains(string(request), name) })
}

// A provider may shorten or escape what it quotes, so a quotation is any phrase of the error that is
// in a string of the request: a few words in a row, whatever is between them.
type phrase [3]string

// garbled is an error's message, twice: with other digits in its quotations, and without those at all.
type garbled struct{ numbers, words string }

func garbleQuoted(message string, request []byte) garbled {
	message = strings.ToLower(message)
	words := strings.FieldsFunc(message, partsWords)
	quoted := quotedWords(words, request)
	var numbers, rest strings.Builder
	for i, word := range words {
		between, after, _ := strings.Cut(message, word)
		numbers.WriteString(between)
		rest.WriteString(between)
		if quoted[i] {
			word = strings.Map(otherDigit, word)
		} else {
			rest.WriteString(word)
		}
		numbers.WriteString(word)
		message = after
	}
	return garbled{numbers.String() + message, rest.String() + message}
}

// quotedWords reports for each word whether it is in a phrase that the request has too.
func quotedWords(words []string, request []byte) []bool {
	const length = len(phrase{})
	found := map[phrase]bool{}
	for i := 0; i+length <= len(words); i++ {
		found[phrase(words[i:])] = false
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(request), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		if token.Kind() != '"' {
			continue
		}
		var latest phrase
		for word := range strings.FieldsFuncSeq(strings.ToLower(token.String()), partsWords) {
			latest = phrase{latest[1], latest[2], word}
			if _, isSaid := found[latest]; isSaid {
				found[latest] = true
			}
		}
	}
	quoted := make([]bool, len(words))
	for i := 0; i+length <= len(words); i++ {
		if found[phrase(words[i:])] {
			copy(quoted[i:], slices.Repeat([]bool{true}, length))
		}
	}
	return quoted
}

func partsWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

func otherDigit(r rune) rune {
	if '0' <= r && r <= '9' {
		return '1' + (r-'0')%9
	}
	return r
}
