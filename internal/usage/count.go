// Package usage counts what tenants use of the models, and holds them to their limits.
package usage

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// Count is the usage of one call to a model, or a sum.
type Count struct {
	Calls int64 `json:"calls"`
	// Input includes what the provider read from its cache.
	Input  int64 `json:"inputTokens"`
	Output int64 `json:"outputTokens"`
	// Estimated counts the calls whose provider reported no usage, so that their tokens are a guess.
	Estimated int64 `json:"estimatedCalls"`
}

func (c Count) plus(more Count) Count {
	return Count{c.Calls + more.Calls, c.Input + more.Input, c.Output + more.Output, c.Estimated + more.Estimated}
}

// OfCall counts a call by what its provider reported. Failing that it goes by the request and a
// guess at the output, or a client could escape its limits by leaving before the usage is sent.
func OfCall(input, output int, request []byte, guessedOutput int) Count {
	if input+output > 0 {
		return Count{Calls: 1, Input: int64(input), Output: int64(output)}
	}
	return Count{Calls: 1, Input: int64(Guess(request)), Output: int64(guessedOutput), Estimated: 1}
}

// Guess returns about how many tokens a text has. A long run of base64 is taken for one image.
func Guess(text []byte) int {
	const bytesPerToken, imageTokens = 4, 1600
	counted, run := 0, 0
	for _, c := range text {
		run++
		if isBase64 := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '/' <= c && c <= '9' || c == '+'; !isBase64 {
			run = 0
		}
		if run <= imageTokens*bytesPerToken {
			counted++
		}
	}
	return (counted + bytesPerToken - 1) / bytesPerToken
}

const (
	// maxUsageBytes is more than any provider's object of usage has, and a [Watcher] looks
	// through what it holds once that is scanBytes.
	maxUsageBytes = 2 << 10
	scanBytes     = 16 << 10
)

// Watcher finds the usage in a response that is written to it, whole or streamed, in any of
// the APIs. It holds only a little of the response. Its zero value is ready.
type Watcher struct {
	held                  []byte
	input, output, events int
}

// Write never fails.
func (w *Watcher) Write(piece []byte) (int, error) {
	if bytes.HasPrefix(piece, []byte("data:")) {
		w.events++
	}
	w.held = append(w.held, piece...)
	if len(w.held) >= scanBytes {
		w.scan()
		w.held = append(w.held[:0], w.held[len(w.held)-maxUsageBytes:]...)
	}
	return len(piece), nil
}

// scan keeps the highest figures. Those of a stream only grow, and an object that is cut short
// is seen again whole. Inside a model's text the name's quotes would be escaped.
func (w *Watcher) scan() {
	for rest, found := w.held, true; found; {
		_, rest, found = bytes.Cut(rest, []byte(`"usage"`))
		value := bytes.TrimLeft(rest[:min(len(rest), maxUsageBytes)], ": \t\r\n")
		if !bytes.HasPrefix(value, []byte("{")) {
			continue
		}
		tokens := func(name string) int { return chat.TokenCount(gjson.GetBytes(value, name)) }
		output := max(tokens("completion_tokens"), tokens("output_tokens"))
		input := tokens("input_tokens") + tokens("cache_read_input_tokens") + tokens("cache_creation_input_tokens")
		if prompt := tokens("prompt_tokens"); prompt > 0 { // which includes what was cached
			input = prompt
		} else if input+output == 0 { // a reranker gives no more than this
			input = tokens("total_tokens")
		}
		w.input, w.output = max(w.input, input), max(w.output, output)
	}
}

// Count returns the usage of the call that had that request. An event of a stream is about one token.
func (w *Watcher) Count(request []byte) Count {
	w.scan()
	return OfCall(w.input, w.output, request, w.events)
}
