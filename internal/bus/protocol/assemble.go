package protocol

import (
	"github.com/turnpipe/turnpipe/engine"
)

// Assembled is an assemble result on the wire. Its messages travel as a plan, so
// that its size does not depend on the history's.
type Assembled struct {
	engine.AssembleResult
	Messages []Run `json:"messages"`
}

// Run is either Count entries of the call's context from index From, or a
// message of the engine's own.
type Run struct {
	From    int             `json:"from,omitempty"`
	Count   int             `json:"count,omitempty"`
	Message *engine.Message `json:"message,omitempty"`
	Sources []engine.Source `json:"sources,omitempty"`
}

// compress finds the context's entries in an engine's result.
func compress(result engine.AssembleResult, context []engine.Entry) Assembled {
	if n := len(context); n > 0 && len(result.Messages) == n && &result.Messages[0] == &context[0] {
		return Assembled{AssembleResult: result, Messages: []Run{{Count: n}}}
	}
	runs := []Run{}
	finder, next := entryFinder{context: context}, 0
	for i := range result.Messages {
		e := &result.Messages[i]
		at, found := finder.find(e.ID, next)
		switch last := len(runs) - 1; {
		case found && len(e.Sources) == 0 && !e.Equal(context[at].Message):
			runs = append(runs, Run{Message: &e.Message, Sources: e.SourcesForExcerpt()})
		case !found || !e.Equal(context[at].Message):
			runs = append(runs, Run{Message: &e.Message, Sources: e.Sources})
		case last >= 0 && runs[last].Message == nil && at == next:
			runs[last].Count++
		default:
			runs = append(runs, Run{From: at, Count: 1})
		}
		if found {
			next = at + 1
		}
	}
	return Assembled{AssembleResult: result, Messages: runs}
}

// entryFinder looks ahead for an entry, since most results keep the context's order. From the
// first entry that is not ahead, it keeps an index.
type entryFinder struct {
	context []engine.Entry
	indexes map[string]int
}

func (f *entryFinder) find(id string, from int) (at int, found bool) {
	switch {
	case from < len(f.context) && f.context[from].ID == id:
		return from, true
	case id == "":
		return 0, false
	case f.indexes == nil:
		for i := from; i < len(f.context); i++ {
			if f.context[i].ID == id {
				return i, true
			}
		}
		f.indexes = make(map[string]int, len(f.context))
		for i := range f.context {
			f.indexes[f.context[i].ID] = i
		}
	}
	at, found = f.indexes[id]
	return at, found
}
