package anthropic

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

const (
	maxMarkers  = 4
	shortMarker = `{"type":"ephemeral"}`
	longMarker  = `{"type":"ephemeral","ttl":"1h"}`
)

// markerOf returns the cache marker that a client put on object, if any.
func markerOf(object engine.JSON) engine.JSON {
	return normalMarker(object.Get("cache_control"))
}

func normalMarker(marker engine.JSON) engine.JSON {
	switch {
	case !marker.IsObject():
		return ""
	case marker.Get("ttl") == `"1h"`:
		return longMarker
	}
	return shortMarker
}

func hasMarker(blocks []block) bool {
	return slices.ContainsFunc(blocks, func(b block) bool { return b.marker.IsObject() || hasMarker(b.content) })
}

// markLast puts a marker on the last block that can carry one.
func markLast(blocks []block, marker engine.JSON) {
	if marker == "" {
		return
	}
	for i, b := range slices.Backward(blocks) {
		if !b.isThinking() {
			blocks[i].marker = marker
			return
		}
	}
}

// placeMarkers leaves the four most useful markers. Automatic is the request's own
// cache_control, which stands for a marker on the last block.
//
// The end of the prompt writes the cache. The end of the prompt before reads it, since
// Anthropic looks back only 20 blocks from a marker. The end of the system prompt
// outlasts a compaction. A client's markers come before these, but for those of earlier
// turns: the log keeps them for ever, and they would crowd out the rest.
func (a *prompt) placeMarkers(automatic engine.JSON) {
	var all []*block
	list := func(blocks []block) (end int) {
		for i := range blocks {
			all = append(all, &blocks[i])
		}
		return len(all)
	}
	list(a.tools)
	head := list(a.system)
	starts := []int{head}
	for _, m := range a.messages {
		starts = append(starts, list(m.blocks))
	}
	markLast(a.messages[len(a.messages)-1].blocks, normalMarker(automatic))

	kept := map[int]bool{}
	keep := func(i int) {
		if i >= 0 && len(kept) < maxMarkers {
			kept[i] = true
		}
	}
	keepMarked := func(from, to int) {
		for i := to - 1; i >= from; i-- {
			if all[i].marker != "" {
				keep(i)
			}
		}
	}
	keepMarked(0, head)
	keepMarked(starts[a.turn], len(all))
	keep(len(all) - 1)
	if n := len(a.messages); n > 2 {
		keep(starts[n-2] - 1)
	}
	keep(head - 1)
	keepMarked(head, starts[a.turn])

	// No marker may outlast one before it.
	var long engine.JSON
	for i, b := range slices.Backward(all) {
		if !kept[i] {
			b.marker = ""
			continue
		}
		b.marker = cmp.Or(long, b.marker, shortMarker)
		if b.marker == longMarker {
			long = longMarker
		}
	}
}

// keepMarkers leaves a client's own markers as they are, if they are valid. A prompt that the gateway
// has edited may have lost the one at its end, and gets it back. Automatic says that the request has
// a cache_control of its own, which is such a marker.
func (a *nativePrompt) keepMarkers(automatic bool) {
	var marked []*block
	var collect func(blocks []block)
	collect = func(blocks []block) {
		for i := range blocks {
			collect(blocks[i].content)
			if blocks[i].marker.IsObject() {
				marked = append(marked, &blocks[i])
			}
		}
	}
	collect(a.tools)
	collect(a.system)
	head, room := len(marked), maxMarkers
	if automatic {
		room--
	} else if a.edited {
		a.markEnd()
	}
	for _, m := range a.messages {
		collect(m.blocks)
	}
	// A client that sends only new messages leaves one in each, and the log keeps them for ever.
	for len(marked) > room {
		oldest := min(head, len(marked)-2)
		marked[oldest].marker = ""
		marked = slices.Delete(marked, oldest, oldest+1)
	}
	// No marker may outlast one before it.
	long := false
	for _, b := range slices.Backward(marked) {
		if long {
			b.marker = b.marker.With("ttl", `"1h"`)
		}
		long = b.marker.Get("ttl") == `"1h"`
	}
}

func (a *nativePrompt) markEnd() {
	for _, m := range slices.Backward(a.messages) {
		if slices.ContainsFunc(m.blocks, func(b block) bool { return b.marker.IsObject() }) {
			return
		}
		if len(m.blocks) > 0 {
			markLast(m.blocks, shortMarker)
			return
		}
	}
}
