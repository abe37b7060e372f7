package anthropic

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/chat"
)

// prefixHash is a running hash of a prompt, without its cache markers. Newer models
// refuse thinking once anything before it has changed, so it is stored with the hash of
// its prompt and sent only after the same prompt.
type prefixHash struct{ hash hash.Cloner }

func newPrefixHash() prefixHash { return prefixHash{sha256.New().(hash.Cloner)} }

func (p prefixHash) clone() prefixHash {
	p.hash, _ = p.hash.Clone() // SHA-256 always can be
	return p
}

func (p prefixHash) add(place string, blocks ...block) {
	for _, b := range blocks {
		fmt.Fprint(p.hash, place, string(b.bare()))
	}
}

func (p prefixHash) String() string { return fmt.Sprintf("%x", p.hash.Sum(nil)[:12]) }

// prefixOf returns the hash of a call's whole request.
func prefixOf(call wire.Call) string {
	if call.Prefix != "" {
		return call.Prefix
	}
	prefix, request := newPrefixHash(), engine.JSON(call.Body)
	prefix.add("tools", contentBlocks(request.Get("tools"))...)
	prefix.add("system", contentBlocks(request.Get("system"))...)
	for message := range request.Get("messages").Elements() {
		prefix.add(wire.TextOf(message.Get("role")), contentBlocks(message.Get("content"))...)
	}
	return prefix.String()
}

// withPrefix notes on a reply's thinking the hash of the prompt that it answered.
func withPrefix(reply engine.Message, prefix engine.JSON) engine.Message {
	reply.Content = slices.Clone(reply.Content)
	for i, b := range reply.Content {
		if isSigned(b) {
			reply.Content[i].Extra = b.Extra.With(extraKey, cmp.Or(b.Extra.Get(extraKey).With("prefix", prefix), "{}"))
		}
	}
	return reply
}

// validThinking returns all of m's thinking or none. What a client sent has no hash, and
// is trusted for as long as the prompt is the client's own.
func (a *prompt) validThinking(m engine.Message) []engine.JSON {
	blocks, prefix := chat.SignedThinking(m)
	unsigned := slices.ContainsFunc(blocks, func(j engine.JSON) bool { return thinkingBlock(j).json == "" })
	if len(blocks) == 0 || unsigned || prefix == "" && a.edited || prefix != "" && prefix != a.prefix.String() {
		return nil
	}
	return blocks
}

// thinkingBlock returns the zero block unless j is signed.
func thinkingBlock(j engine.JSON) (b block) {
	text, _ := j.Get("thinking").Text()
	signature, _ := j.Get("signature").Text()
	data, _ := j.Get("data").Text()
	switch kind := j.Get("type"); {
	case kind == `"thinking"` && signature != "":
		b.json = engine.ObjectOf("type", kind, "thinking", engine.JSONString(text), "signature", engine.JSONString(signature))
	case kind == `"redacted_thinking"` && data != "":
		b.json = engine.ObjectOf("type", kind, "data", engine.JSONString(data))
	}
	return b
}

func (b block) isThinking() bool { return strings.HasSuffix(b.kind(), "thinking") }
