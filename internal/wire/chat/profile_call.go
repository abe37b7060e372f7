package chat

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// unsignedCall is the signature that Gemini takes for a call that it did not make.
const unsignedCall = `"skip_thought_signature_validator"`

var shortIDPattern = regexp.MustCompile(`^"[a-zA-Z0-9]{9}"$`)

// profileCall is a tool call. Its fields are JSON strings, but for custom, which is the
// body of a call to a custom tool and takes the place of name and arguments.
type profileCall struct{ id, name, arguments, signature, custom engine.JSON }

func (p profile) readCall(call engine.JSON) profileCall {
	function := call.Get("function")
	c := profileCall{
		id: call.Get("id"), name: function.Get("name"), arguments: function.Get("arguments"),
		signature: thoughtSignature(call.Get("extra_content")),
	}
	if function == "" {
		custom := call.Get("custom")
		c.name = custom.Get("name")
		c.arguments = engine.JSONString(string(cmp.Or(custom.With("name", ""), "{}")))
		if p.native {
			c.custom = custom
		}
	}
	if p.plainNames {
		const maxLength = 64
		name, _ := c.name.Text()
		c.name = engine.JSONString(wire.PlainName(name, maxLength))
	}
	return c
}

// orderResults puts each round's results in the order of its calls. Some chat templates
// leave the ids out, and then the order is all that pairs them.
func orderResults(messages []profileMessage) {
	for i, m := range messages {
		if len(m.calls) < 2 {
			continue
		}
		place := make(map[engine.JSON]int, len(m.calls))
		for j, call := range m.calls {
			place[call.id] = j
		}
		slices.SortFunc(messages[i+1:][:len(m.calls)], func(a, b profileMessage) int { return place[a.callID] - place[b.callID] })
	}
}

// linkCalls gives calls the ids that the provider takes, and results those of their calls.
// The ids that it finds are unique already.
func (p profile) linkCalls(messages []profileMessage) {
	calls, taken := map[engine.JSON]*profileCall{}, map[engine.JSON]bool{}
	for i := range messages {
		m := &messages[i]
		for j := range m.calls {
			call := &m.calls[j]
			calls[call.id] = call
			if p.shortIDs {
				call.id = shortID(call.id, taken)
			}
		}
		if call := calls[m.callID]; call != nil {
			m.callID = call.id
			if p.namesResults {
				m.name = call.name
			}
		}
	}
}

// shortID returns an id of nine letters and digits, and takes it. It depends only on the
// ids before it, so a longer prompt keeps those of a shorter one.
func shortID(original engine.JSON, taken map[engine.JSON]bool) engine.JSON {
	id := original
	for attempt := 0; taken[id] || !shortIDPattern.MatchString(string(id)); attempt++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s", attempt, original))
		id = engine.JSONString(fmt.Sprintf("%x", sum)[:9])
	}
	taken[id] = true
	return id
}

func (p profile) writeCalls(calls []profileCall) engine.JSON {
	written := make([]engine.JSON, len(calls))
	for i, c := range calls {
		// Gemini signs only the first of parallel calls. It checks only the current turn,
		// but a stand-in that went when the turn ended would cost the cache.
		var signature engine.JSON
		if p.signs && i == 0 {
			signature = cmp.Or(c.signature, unsignedCall)
		} else if p.signs {
			signature = c.signature
		}
		written[i] = engine.ObjectOf("id", c.id, "type", `"function"`,
			"function", engine.ObjectOf("name", c.name, "arguments", c.arguments), "extra_content", signatureField(signature))
		if c.custom != "" {
			written[i] = engine.ObjectOf("id", c.id, "type", `"custom"`, "custom", c.custom)
		}
	}
	return wire.ArrayOrAbsent(written)
}

// thoughtSignature reads the value of an extra_content field, and signatureField writes one.
func thoughtSignature(field engine.JSON) engine.JSON {
	return nonEmptyString(field.Get("google").Get("thought_signature"))
}

func signatureField(signature engine.JSON) engine.JSON {
	return engine.ObjectOf("google", engine.ObjectOf("thought_signature", signature))
}
