package resent

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Reading is what is remembered of a request. It never changes, and shares its parts with those that follow it.
type Reading struct {
	key       conversation
	exchanges []*exchange
	values    []*value
	bytes     int
}

// value is that of a large member, as it was sent and in canonical form.
type value struct {
	text   string
	json   engine.JSON
	weight Weight
}

// exchange is a reply and all up to the next.
type exchange struct {
	// text holds its elements as they were sent, each with its comma.
	text     string
	elements int
	weight   Weight
	bytes    int

	// These are as in [wire.Request] and [turn.Request]. Indexes count from the exchange's first element.
	messages     []engine.Message
	indexes      []int
	instructions []wire.Instruction
	identities   []turn.Identity
}

// appendTo adds the exchange to a request, with its indexes moved on by shift.
func (x *exchange) appendTo(req *turn.Request, shift int) {
	chat := req.Chat
	chat.Messages, req.Identities = append(chat.Messages, x.messages...), append(req.Identities, x.identities...)
	for _, index := range x.indexes {
		chat.Indexes = append(chat.Indexes, index+shift)
	}
	for _, in := range x.instructions {
		chat.Instructions = append(chat.Instructions, wire.Instruction{Message: in.Message, Index: in.Index + shift})
	}
}

// Remember sets Reading from the request that the whole body has been parsed to, and that canonical form.
func (b *Body) Remember(req *turn.Request, whole engine.JSON) {
	first := slices.IndexFunc(req.Chat.Messages, isReply)
	if b.list == 0 || first < 1 || req.Chat.Indexes[first] >= maxOpening || !isDivisible(req.Chat) || !b.cache.hasRoom(len(b.text)) || !b.hasOneHistory(whole) {
		return
	}
	b.opening, b.known = req.Chat.Indexes[first], nil
	b.start = b.after(b.list, b.opening)
	b.end = b.start
	req.Identities = turn.Identify(nil, req.Chat.Messages)
	b.remember(req, whole)
}

// hasOneHistory is false if another member has the history's name, which is then the one that counts.
func (b *Body) hasOneHistory(body engine.JSON) bool {
	index := 0
	for name := range body.Members() {
		if name == b.key.api.HistoryName() && index != b.listIndex {
			return false
		}
		index++
	}
	return true
}

// remember takes all of a request's exchanges but the last, which may yet grow. Body has all its large members.
func (b *Body) remember(req *turn.Request, body engine.JSON) {
	// Known is a part of a longer list, and would keep all of that in memory.
	chat, r := req.Chat, &Reading{exchanges: slices.Clone(b.known)}
	first, at := slices.IndexFunc(chat.Messages, isReply), b.end
	for _, x := range b.known {
		first += len(x.messages)
	}
	for next := first + 1; next < len(chat.Messages); next++ {
		if isReply(chat.Messages[next]) && !isReply(chat.Messages[next-1]) {
			x := b.exchangeOf(req, first, next, at)
			r.exchanges, first, at = append(r.exchanges, x), next, at+len(x.text)
		}
	}
	if len(r.exchanges) == 0 {
		return
	}
	for _, x := range r.exchanges {
		r.bytes += x.bytes
	}
	for _, m := range b.large {
		v := b.valueOf(m, body)
		r.values, r.bytes = append(r.values, v), r.bytes+len(v.text)+len(v.json)
	}
	end, _ := endOfValue(b.text, b.start)
	r.key, b.Reading = b.conversationOf(b.text[b.start:end]), r
	if !b.cache.hasRoom(r.bytes) { // its request need not hold it until it is turned away
		r.exchanges, r.values = nil, nil
	}
}

// exchangeOf copies the one that a request has from its message first up to next, and whose text starts at that place.
func (b *Body) exchangeOf(req *turn.Request, first, next, at int) *exchange {
	const depth, exchangeBytes, messageBytes, blockBytes = 2, 256, 192, 192
	chat := req.Chat
	start, end := chat.Indexes[first], chat.Indexes[next]
	text := b.text[at:b.after(at, end-start)]
	x := &exchange{
		text: string(text), elements: end - start, weight: b.cache.weigh(text, depth), bytes: exchangeBytes + len(text),
		identities: slices.Clone(req.Identities[first:next]),
	}
	keep := func(m engine.Message) engine.Message {
		x.bytes += m.Size() + messageBytes + len(m.Content)*blockBytes
		return wire.Detached(m)
	}
	for i := first; i < next; i++ {
		x.messages, x.indexes = append(x.messages, keep(chat.Messages[i])), append(x.indexes, chat.Indexes[i]-start)
	}
	for _, in := range chat.Instructions[instructionsBefore(chat, start):instructionsBefore(chat, end)] {
		x.instructions = append(x.instructions, wire.Instruction{Message: keep(in.Message), Index: in.Index - start})
	}
	return x
}

func (b *Body) valueOf(m member, body engine.JSON) *value {
	if m.known != nil {
		return m.known
	}
	const depth = 1
	v, index := &value{text: string(b.text[m.start:m.end]), weight: b.cache.weigh(b.text[m.start:m.end], depth)}, 0
	for _, canonical := range body.Members() {
		if index == m.index {
			v.json = engine.JSON(strings.Clone(string(canonical)))
			break
		}
		index++
	}
	return v
}

// after returns the place that many elements on.
func (b *Body) after(at, elements int) int {
	for range elements {
		end, _ := endOfValue(b.text, at)
		at = end + 1
	}
	return at
}

// instructionsBefore counts a request's that come before its element with that index.
func instructionsBefore(chat *wire.Request, index int) int {
	count, _ := slices.BinarySearchFunc(chat.Instructions, index, func(in wire.Instruction, index int) int { return in.Index - index })
	return count
}
