package testmodel

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"sync"

	"github.com/tiktoken-go/tokenizer/codec"
)

// What OpenAI's chat format adds to the text.
const (
	tokensPerMessage  = 3
	tokensPerName     = 1
	tokensPerToolCall = 3
	tokensPerReply    = 3
	tokensPerImage    = 765 // a 1024 by 1024 image in high detail
)

// maxCachedCounts bounds the cache at about 10 MiB. A full one starts afresh.
const maxCachedCounts = 1 << 17

var (
	o200k = sync.OnceValue(codec.NewO200kBase)

	// Tests resend long histories, and hashing is far cheaper than tokenizing.
	cacheMu sync.Mutex
	cache   = map[[sha256.Size]byte]int{}
)

// Count returns the prompt tokens of a chat request as a model of Scale 1
// counts them: messages, names, tool calls, tools and images, but not the room
// reserved for output. What it cannot parse, it does not count.
func Count(body []byte) int {
	req, _ := parse(body)
	return req.tokens()
}

func (r *request) tokens() int {
	total := tokensPerReply
	for _, m := range r.messages {
		total += tokensPerMessage + countText(m.Role) + m.tokens()
		if m.Name != "" {
			total += tokensPerName + countText(m.Name)
		}
	}
	var tools bytes.Buffer
	if json.Compact(&tools, r.Tools) == nil && tools.String() != "null" {
		total += countText(tools.String())
	}
	return total
}

// tokens counts what a message says, without its framing.
func (m message) tokens() int {
	total := countText(m.text()) + m.images()*tokensPerImage
	for _, c := range m.ToolCalls {
		total += tokensPerToolCall + countText(c.Function.Name) + countText(c.arguments())
	}
	return total
}

func countText(text string) int {
	key := sha256.Sum256([]byte(text))
	cacheMu.Lock()
	count, ok := cache[key]
	cacheMu.Unlock()
	if ok {
		return count
	}

	count, err := o200k().Count(text)
	if err != nil {
		panic("testmodel: counting tokens: " + err.Error())
	}
	cacheMu.Lock()
	defer cacheMu.Unlock()
	if len(cache) == maxCachedCounts {
		clear(cache)
	}
	cache[key] = count
	return count
}
