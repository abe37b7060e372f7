// Package usage counts what tenants use of the models, and holds them to their limits.
package usage

import (
	"bytes"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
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
	// CacheRead and CacheWritten are nil unless a provider reported them. CacheReported counts the calls that had either.
	CacheRead     *int64 `json:"cacheReadTokens,omitempty"`
	CacheWritten  *int64 `json:"cacheWrittenTokens,omitempty"`
	CacheReported int64  `json:"cacheReportedCalls"`
	// Sent is the size of the prompts, and Client that of the requests that they were made for. No provider
	// sees the second, so both are the host's counts.
	Sent   *int64 `json:"sentTokens,omitempty"`
	Client *int64 `json:"clientTokens,omitempty"`
}

// Plus returns the sum of two counts.
func (c Count) Plus(more Count) Count {
	return Count{
		Calls: c.Calls + more.Calls, Input: c.Input + more.Input, Output: c.Output + more.Output, Estimated: c.Estimated + more.Estimated,
		CacheRead: events.AddKnown(c.CacheRead, more.CacheRead), CacheWritten: events.AddKnown(c.CacheWritten, more.CacheWritten),
		CacheReported: c.CacheReported + more.CacheReported, Sent: events.AddKnown(c.Sent, more.Sent), Client: events.AddKnown(c.Client, more.Client),
	}
}

// Comparing returns the count with its Sent and Client.
func (c Count) Comparing(sent, client int) Count {
	c.Sent, c.Client = widen(&sent), widen(&client)
	return c
}

// Reported counts a call by what its provider reported.
func Reported(u events.Usage) Count {
	c := Count{Calls: 1, Input: int64(u.Input), Output: int64(u.Output), CacheRead: widen(u.CacheRead), CacheWritten: widen(u.CacheWritten)}
	if c.CacheRead != nil || c.CacheWritten != nil {
		c.CacheReported = 1
	}
	if cached := orZero(c.CacheRead) + orZero(c.CacheWritten); cached > c.Input { // some servers count those apart
		c.Input += cached
	}
	return c
}

// OfCall is like [Reported]. Without a report it goes by the request and a guess at the
// output, or a client could escape its limits by leaving before the usage is sent.
func OfCall(u events.Usage, request []byte, guessedOutput int) Count {
	if u.Input+u.Output > 0 {
		return Reported(u)
	}
	return Count{Calls: 1, Input: int64(Guess(request)), Output: int64(guessedOutput), Estimated: 1}
}

func widen(n *int) *int64 {
	if n == nil {
		return nil
	}
	return new(int64(*n))
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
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
	held   []byte
	usage  events.Usage
	events int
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
		w.usage.Input, w.usage.Output = max(w.usage.Input, input), max(w.usage.Output, output)
		chat.NoteCache(&w.usage, engine.JSON(value))
	}
}

// Count returns the usage of the call that had that request. An event of a stream is about one token.
func (w *Watcher) Count(request []byte) Count {
	w.scan()
	return OfCall(w.usage, request, w.events)
}
