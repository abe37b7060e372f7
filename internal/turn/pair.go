package turn

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/projections"
)

// span is the messages and the items from their starts up to their ends.
type span struct{ firstMessage, endMessage, firstItem, endItem int }

func (s span) hasBoth() bool { return s.firstMessage < s.endMessage && s.firstItem < s.endItem }

// pairing finds the partners of a request's messages.
type pairing struct {
	*history
	items    []*projections.Node
	partners []int
}

// pairUp returns the partners of the messages up to an anchor: first those that match, and
// then those that the client has reworded.
func (h *history) pairUp(items []*projections.Node, message, item int) []int {
	p := pairing{h, items, slices.Repeat([]int{unpaired}, message+1)}
	middle := p.pairEnds(span{0, message + 1, 0, item + 1}, func(i, j int) bool { return h.matches(i, items[j]) })
	if !middle.hasBoth() {
		return p.partners
	}
	p.pairMiddle(middle)
	gap := span{firstMessage: middle.firstMessage, firstItem: middle.firstItem}
	for i := middle.firstMessage; i <= middle.endMessage; i++ {
		if j := p.partners[i]; j != unpaired {
			gap.endMessage, gap.endItem = i, j
			p.pairReworded(gap)
			gap = span{firstMessage: i + 1, firstItem: j + 1}
		}
	}
	return p.partners
}

// pairEnds pairs from the end of a span and then from its start, and returns what is left.
func (p pairing) pairEnds(s span, belong func(message, item int) bool) span {
	for s.hasBoth() && belong(s.endMessage-1, s.endItem-1) {
		s.endMessage--
		s.endItem--
		p.partners[s.endMessage] = s.endItem
	}
	for s.hasBoth() && belong(s.firstMessage, s.firstItem) {
		p.partners[s.firstMessage] = s.firstItem
		s.firstMessage++
		s.firstItem++
	}
	return s
}

// pairMiddle goes back through the messages, and gives each the latest free item that matches.
// It passes over items only if that leaves room for the known messages that are still to come:
// a reworded message may happen to equal a much older one. What the client has dropped and does not send is no room.
func (p pairing) pairMiddle(s span) {
	places := make(map[transcript.Fingerprint][]int, s.endMessage-s.firstMessage)
	for _, id := range p.ids[s.firstMessage:s.endMessage] {
		places[id.Key] = nil
	}
	room := make([]int, s.endItem+1) // how many of the span's items before each one are
	for j := s.firstItem; j < s.endItem; j++ {
		isRoom := isVisible(p.items[j])
		for _, key := range slices.Compact([]transcript.Fingerprint{p.items[j].SentAs.Key, p.items[j].StoredAs.Key}) {
			if list, wanted := places[key]; wanted {
				places[key], isRoom = append(list, j), true
			}
		}
		room[j+1] = room[j]
		if isRoom {
			room[j+1]++
		}
	}
	known := make([]int, s.endMessage+1) // how many of the span's messages before each one are
	for i := s.firstMessage; i < s.endMessage; i++ {
		known[i+1] = known[i] + min(1, len(places[p.ids[i].Key]))
	}
	for i := s.endMessage - 1; i >= s.firstMessage; i-- {
		list := places[p.ids[i].Key]
		for len(list) > 0 && list[len(list)-1] >= s.endItem {
			list = list[:len(list)-1]
		}
		places[p.ids[i].Key] = list
		if len(list) == 0 {
			continue
		}
		if j := list[len(list)-1]; j == s.endItem-1 || room[j] >= known[i] {
			p.partners[i], s.endItem = j, j
		}
	}
}

// pairReworded takes a gap between pairs. If both sides have the same roles there, the client
// has rewritten those messages. Otherwise only those at its ends can be, if they look it.
func (p pairing) pairReworded(gap span) {
	canPair := func(i, j int) bool { return !p.items[j].Added && p.items[j].Role == p.messages[i].Role }
	sameShape := gap.endMessage-gap.firstMessage == gap.endItem-gap.firstItem
	for i := 0; sameShape && i < gap.endMessage-gap.firstMessage; i++ {
		sameShape = canPair(gap.firstMessage+i, gap.firstItem+i)
	}
	p.pairEnds(gap, func(i, j int) bool {
		if sameShape || !canPair(i, j) {
			return sameShape
		}
		// A summary may well quote the message that it follows, so holding that proves nothing.
		sent, stored := p.messages[i].Text(), p.items[j].Text()
		return isPartOf(sent, stored) || mostlySame(sent, stored)
	})
}

// alike reports whether one message could be the other with text added, taken away or changed.
func alike(a, b engine.Message) bool {
	x, y := a.Text(), b.Text()
	return a.Role == b.Role && (isPartOf(x, y) || isPartOf(y, x) || mostlySame(x, y))
}

func isPartOf(part, whole string) bool {
	part = strings.TrimSpace(part)
	return part != "" && strings.Contains(whole, part)
}

// mostlySame is true of texts that share three quarters at their two ends. Short texts
// share that much by chance.
func mostlySame(a, b string) bool {
	const minSharedBytes = 32
	shortest, start, end := min(len(a), len(b)), 0, 0
	for start < shortest && a[start] == b[start] {
		start++
	}
	for start+end < shortest && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start+end >= max(minSharedBytes, max(len(a), len(b))*3/4)
}
