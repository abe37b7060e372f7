package turn

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// extras are the messages of a request that belong to no transcript: system messages in
// mid-conversation, and a prefill. The host puts them in after the engine has assembled, so no
// engine can lose them.
type extras struct {
	instructions []instruction
	// places holds the place of each entry that the request has among its messages.
	places  map[string]int
	prefill *engine.Entry
	// omitted counts the instructions that no longer have room.
	omitted int
}

// instruction comes before the request's message at that place.
type instruction struct {
	entry engine.Entry
	place int
}

// extrasOf takes the id of the entry for each of the request's messages.
func extrasOf(s *projections.Session, h *history, entryIDs []string) (x extras) {
	if h.prefill != nil && transcript.Sendable(*h.prefill) {
		x.prefill = new(tokens.Entry(*h.prefill))
	}
	if len(h.instructions) == 0 {
		return x
	}
	x.places = make(map[string]int, len(entryIDs))
	for place, id := range entryIDs {
		x.places[id] = place
	}
	delete(x.places, "")
	for _, in := range h.instructions {
		place, _ := slices.BinarySearch(h.indexes[:len(h.messages)], in.Index)
		x.instructions = append(x.instructions, instruction{countedOnce(s, in.Message), place})
	}
	return x
}

// recordedExtras returns those of the session's latest turn prompt.
func recordedExtras(s *projections.Session, plan *events.Planned) extras {
	x, messages := extras{places: map[string]int{}}, s.LastPrompt
	if plan.Prefill {
		x.prefill, messages = messages[len(messages)-1], messages[:len(messages)-1]
	}
	for place, e := range messages {
		if e.Role == wire.RoleSystem {
			x.instructions = append(x.instructions, instruction{*e, place})
		} else if e.ID != "" {
			x.places[e.ID] = place
		}
	}
	return x
}

// bound keeps the instructions of a summarised stretch from filling the window. The newest
// stay, each once, up to that many tokens.
func (x *extras) bound(s *projections.Session, room int) {
	if len(x.instructions) == 0 {
		return
	}
	summarised := 0
	for _, n := range s.Path[:s.Covered()] {
		if place, sent := x.places[n.ID]; sent {
			summarised = place + 1
		}
	}
	kept, said := make([]instruction, 0, len(x.instructions)), map[string]bool{}
	for _, in := range slices.Backward(x.instructions) {
		text := in.entry.Text()
		switch {
		case in.place >= summarised:
		case said[text]:
			continue
		case in.entry.Tokens > room:
			x.omitted++
			continue
		default:
			room -= in.entry.Tokens
		}
		kept, said[text] = append(kept, in), true
	}
	slices.Reverse(kept)
	x.instructions = kept
}

func (x extras) tokens() (instructions, prefill int) {
	for _, in := range x.instructions {
		instructions += in.entry.Tokens
	}
	if x.prefill != nil {
		prefill = x.prefill.Tokens
	}
	return instructions, prefill
}

func (x extras) isEmpty() bool { return len(x.instructions) == 0 && x.prefill == nil }

// weave returns a prompt's messages with the extras in their places. An instruction whose place
// the prompt lacks comes before the next message that it has, though never inside a tool round.
func (x extras) weave(messages []*engine.Entry) []*engine.Entry {
	if x.isEmpty() {
		return messages
	}
	woven, next := make([]*engine.Entry, 0, len(messages)+len(x.instructions)+1), 0
	flush := func(place int) {
		for ; next < len(x.instructions) && x.instructions[next].place <= place; next++ {
			woven = append(woven, &x.instructions[next].entry)
		}
	}
	latest := -1
	for _, e := range messages {
		place, sent := x.places[e.ID]
		if sent {
			latest = place
		} else if e.IsHidden() { // it stands where the reply that it led to does
			place, sent = latest+1, true
		}
		if sent && e.Role != engine.RoleToolResult {
			flush(place)
		}
		woven = append(woven, e)
	}
	flush(math.MaxInt)
	if x.prefill != nil {
		woven = append(woven, x.prefill)
	}
	return woven
}

// joinPrefill returns a reply as its client will send it back, with the prefill before it, and notes in
// its event how much that adds. Some servers repeat the prefill themselves.
func (x extras) joinPrefill(api wire.API, reply engine.Message, d *events.Replied) engine.Message {
	if x.prefill == nil {
		return reply
	}
	if whole, apart := api.Continued(x.prefill.Message, reply); apart {
		d.PrefilledBlocks = len(x.prefill.Content)
		return whole
	}
	at := slices.IndexFunc(reply.Content, func(b engine.Block) bool { return b.Type == engine.BlockText })
	if at < 0 || strings.HasPrefix(reply.Text(), x.prefill.Text()) {
		return reply
	}
	reply.Content = slices.Clone(reply.Content)
	reply.Content[at].Text = x.prefill.Text() + reply.Content[at].Text
	d.Prefilled = len(x.prefill.Text())
	return reply
}

// ReplyOf returns a logged reply as its client got it, and so without a prefill.
func ReplyOf(d *events.Replied) engine.Message {
	reply := *cmp.Or(d.ForClient, &d.Entry.Message)
	reply.Content = reply.Content[min(max(d.PrefilledBlocks, 0), len(reply.Content)):]
	at := slices.IndexFunc(reply.Content, func(b engine.Block) bool { return b.Type == engine.BlockText })
	if d.Prefilled > 0 && at >= 0 && d.Prefilled <= len(reply.Content[at].Text) {
		reply.Content = slices.Clone(reply.Content)
		reply.Content[at].Text = reply.Content[at].Text[d.Prefilled:]
	}
	return reply
}
