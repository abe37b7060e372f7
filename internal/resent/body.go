package resent

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

const (
	// maxOpening bounds the elements among which a history's first reply is looked for.
	maxOpening = 32
	// minMemberBytes is the size from which a member is worth remembering, and maxMembers bounds how many are.
	minMemberBytes, maxMembers = 1 << 10, 8
	// placeholder stands for a known member's value while the rest is parsed.
	placeholder = "0"
)

// Body is a request's text, laid over that of the one before it.
type Body struct {
	// Fresh is the text without what is known. It is valid JSON if and only if the whole is.
	Fresh []byte
	// Known is the weight of what Fresh lacks.
	Known Weight
	// Reading is for [Cache.Keep], once the body has been parsed. It may stay nil.
	Reading *Reading

	cache *Cache
	key   conversation
	text  []byte
	// list is where the history's elements start, or 0, and listIndex counts the members before it.
	list, listIndex int
	large           []member
	// known holds the exchanges that are cut out, which lie from start to end, after opening elements.
	known               []*exchange
	opening, start, end int
}

// member is a large member of a body's object.
type member struct {
	index, start, end int
	// known is set if the earlier request had the same value.
	known *value
}

// Compare finds what a body repeats of the latest request of its conversation. Name need have no key.
func (c *Cache) Compare(name turn.Name, api wire.API, text []byte) *Body {
	b := &Body{Fresh: text, cache: c, key: conversation{name: name, api: api}, text: text}
	if earlier := b.scan(); len(b.known) > 0 {
		b.shorten(earlier)
	}
	return b
}

// scan goes through the body's members, and returns the request that its history goes on from, if any.
func (b *Body) scan() (earlier *Reading) {
	listName := `"` + b.key.api.HistoryName() + `"`
	at, more := enter(b.text, 0, '{')
	for index := 0; more; index++ {
		colon, ender := endOfValue(b.text, at)
		if ender != ':' {
			break
		}
		var end int
		list, isArray := enter(b.text, colon+1, '[')
		if isArray && b.list == 0 && string(bytes.Trim(b.text[at:colon], whiteSpace)) == listName {
			b.list, b.listIndex = list, index
			earlier = b.findExchanges()
			end, ender = b.endOfList()
		} else {
			end, ender = endOfValue(b.text, colon+1)
			if end-colon > minMemberBytes && len(b.large) < maxMembers {
				b.large = append(b.large, member{index: index, start: colon + 1, end: end})
			}
		}
		at, more = end+1, ender == ','
	}
	return earlier
}

// findExchanges tries each of the first elements as the first reply, since nothing has been parsed yet.
func (b *Body) findExchanges() *Reading {
	at := b.list
	for opening := range maxOpening {
		end, ender := endOfValue(b.text, at)
		if ender != ',' {
			break
		}
		if earlier := b.cache.get(b.conversationOf(b.text[at:end])); earlier != nil {
			b.opening, b.start, b.end = opening, at, at
			for i, x := range earlier.exchanges {
				if !startsWith(b.text[b.end:], x.text) {
					break
				}
				b.known, b.end = earlier.exchanges[:i+1], b.end+len(x.text)
			}
			return earlier
		}
		at = end + 1
	}
	return nil
}

func (b *Body) conversationOf(firstReply []byte) conversation {
	key := b.key
	key.firstReply = maphash.Bytes(b.cache.seed, firstReply)
	return key
}

// endOfList is [endOfValue] for the history, and passes over what is known of it.
func (b *Body) endOfList() (end int, ender byte) {
	end, ender = endOfValue(b.text, max(b.list, b.end))
	for ender == ',' {
		end, ender = endOfValue(b.text, end+1)
	}
	if ender == 0 {
		return end, ender
	}
	return endOfValue(b.text, end+1)
}

// shorten cuts what is known out of Fresh.
func (b *Body) shorten(earlier *Reading) {
	type cut struct {
		start, end  int
		replacement string
	}
	cuts := []cut{{b.start, b.end, ""}}
	for _, x := range b.known {
		b.Known.add(x.weight)
	}
	for i, m := range b.large {
		if at := slices.IndexFunc(earlier.values, func(v *value) bool { return v.text == string(b.text[m.start:m.end]) }); at >= 0 {
			b.large[i].known, cuts = earlier.values[at], append(cuts, cut{m.start, m.end, placeholder})
			b.Known.add(earlier.values[at].weight)
		}
	}
	slices.SortFunc(cuts, func(x, y cut) int { return x.start - y.start })
	var fresh []byte
	at := 0
	for _, c := range cuts {
		fresh, at = append(append(fresh, b.text[at:c.start]...), c.replacement...), c.end
	}
	b.Fresh = slices.Concat(fresh, b.text[at:])
}

// Parser reads a request from the canonical form of a body.
type Parser func(body engine.JSON) (turn.Request, error)

// Resume returns what parse would for the whole body, and sets Reading. It returns false if the body has to
// be parsed whole, which is also how any fault in it gets the right words. The limit is on its messages.
func (b *Body) Resume(parse Parser, limit int) (_ turn.Request, resumed bool) {
	if len(b.known) == 0 {
		return turn.Request{}, false
	}
	short, valid := b.withKnownMembers()
	if !valid {
		return turn.Request{}, false
	}
	req, err := parse(short)
	if err != nil || !b.withKnownExchanges(&req, limit) {
		return turn.Request{}, false
	}
	b.remember(&req, short)
	return req, true
}

// withKnownMembers returns the canonical form of the body without its known exchanges.
func (b *Body) withKnownMembers() (_ engine.JSON, valid bool) {
	fresh, err := engine.ParseJSON(b.Fresh)
	short, index := make(engine.Object, 0, len(b.text)-(b.end-b.start)), 0
	for name, value := range fresh.Members() {
		if at := slices.IndexFunc(b.large, func(m member) bool { return m.index == index }); at >= 0 && b.large[at].known != nil {
			value = b.large[at].known.json
		}
		short.Add(name, value)
		index++
	}
	return short.JSON(), err == nil && b.hasOneHistory(fresh)
}

// withKnownExchanges puts them back into a request, if they stood between its opening and an exchange.
func (b *Body) withKnownExchanges(req *turn.Request, limit int) bool {
	chat := req.Chat
	at := slices.IndexFunc(chat.Messages, isReply)
	if !isDivisible(chat) || at < 1 || chat.Indexes[at] != b.opening {
		return false
	}
	short, size := *chat, len(chat.Messages)
	for _, x := range b.known {
		size += len(x.messages)
	}
	later := instructionsBefore(&short, b.opening)
	chat.Messages = append(make([]engine.Message, 0, size), short.Messages[:at]...)
	chat.Indexes = append(make([]int, 0, size), short.Indexes[:at]...)
	chat.Instructions = slices.Clip(short.Instructions[:later])
	req.Identities = turn.Identify(make([]turn.Identity, 0, size), chat.Messages)

	elements := b.opening
	for _, x := range b.known {
		x.appendTo(req, elements)
		elements += x.elements
	}
	rest := exchange{messages: short.Messages[at:], indexes: short.Indexes[at:], instructions: short.Instructions[later:]}
	rest.identities = turn.Identify(nil, rest.messages)
	rest.appendTo(req, elements-b.opening)
	return max(size, elements+b.freshElements()) <= limit
}

// freshElements counts those after the known exchanges.
func (b *Body) freshElements() (count int) {
	for end, ender := b.end-1, byte(','); ender == ','; count++ {
		end, ender = endOfValue(b.text, end+1)
	}
	return count
}

func isReply(m engine.Message) bool { return m.Role == engine.RoleAssistant }

func isDivisible(chat *wire.Request) bool { return !chat.Interwoven && chat.Referrer == nil }
