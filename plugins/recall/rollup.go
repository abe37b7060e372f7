package recall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/engine/transcript"
	"github.com/turnpipe/turnpipe/legacy"
)

const (
	// A summary reads at most this much of one message that is not the user's, and of its whole span.
	// The rest is only indexed, so that importing a huge session does not spend a fortune unasked.
	maxReadBytes  = 4 << 10
	maxReadTokens = 200_000
	// minWindow is the least that a summary model is taken to read at once.
	minWindow = 1500

	unread = "These messages were too many to summarise. Passages of them can still be recalled."
)

// rollUp is the work of one compaction. It holds copies, since the session goes on meanwhile.
type rollUp struct {
	budget int
	// layers are those there are, and next is the one to write from entries.
	layers  []layer
	next    layer
	entries []engine.Entry
	// firstKept is the id of the entry after next.
	firstKept string
}

// plan returns nil unless the context has more than above tokens, and a turn that can go.
func (a *archive) plan(summary *engine.Compaction, budget, above int) *rollUp {
	w, covers, size := &rollUp{budget: budget}, 0, 0
	if summary != nil {
		var kept bool
		if covers, kept = a.places[summary.FirstKeptEntryID]; !kept {
			return nil
		}
		size = summary.TokensAfter
	} else {
		size = a.tokensFrom(0)
	}
	if size <= above {
		return nil
	}
	cut := a.cutFor(covers, min(budget/5, a.tokensFrom(covers)/2))
	if cut <= covers {
		return nil
	}
	if summary != nil {
		w.layers = splitLayers(summary.Summary, covers)
	}
	start := w.read(a, covers, cut)
	if start > covers {
		w.layers = append(w.layers, layer{covers, start, a.datesOf(covers, start), unread})
	}
	w.next, w.firstKept = layer{start: start, end: cut, dates: a.datesOf(start, cut)}, a.entries[cut].id
	return w
}

func (a *archive) tokensFrom(start int) (total int) {
	for _, r := range a.entries[start:] {
		total += r.tokens
	}
	return total
}

// cutFor returns the start of the earliest turn from which keep tokens are enough, or else of the latest.
func (a *archive) cutFor(covers, keep int) (cut int) {
	for i := len(a.entries) - 1; i > covers; i-- {
		if keep -= a.entries[i].tokens; keep < 0 && cut > 0 {
			break
		}
		if a.entries[i].request {
			cut = i
		}
	}
	return cut
}

// read copies a span's entries for the summariser, from its end back, and returns how far it got.
func (w *rollUp) read(a *archive, start, end int) int {
	room := maxReadTokens
	for ; end > start && room > 0; end-- {
		if r := a.entries[end-1]; r.first < a.passagesBefore(end) {
			said := a.speakers[a.passages[r.first].speaker]
			e := engine.Entry{Message: engine.NewMessage(said.role, transcript.Clip(r.text, maxReadBytes)), Tokens: max(1, min(r.tokens, maxReadBytes/4))}
			if said.role == engine.RoleUser {
				e.Message, e.Tokens = engine.NewMessage(said.role, r.text), max(1, r.tokens)
			}
			if said.label != string(said.role) {
				e.Name = said.label
			}
			w.entries, room = append(w.entries, e), room-e.Tokens
		}
	}
	slices.Reverse(w.entries)
	return end
}

// write summarises the new span, and merges layers until they are few enough.
func (w *rollUp) write(ctx context.Context, rt engine.Runtime, focus string) (_ engine.Compaction, err error) {
	most, each := layering(w.budget)
	summarise := func(entries ...engine.Entry) (string, error) {
		// The summariser keeps this last request, so it quotes no other as the one being worked on.
		entries = append(entries, engine.Entry{Message: engine.NewMessage(engine.RoleUser, "")})
		summariser := legacy.Summariser{Window: max(minWindow, w.budget), Ask: asker(rt)}
		summary, err := summariser.Summarise(ctx, legacy.Job{Entries: entries, Budget: 4 * each, Focus: focus})
		if err == nil && summary.Covers < len(entries)-1 {
			err = errors.New("only a part was summarised")
		}
		return summary.Text, err
	}
	if w.next.text, err = summarise(w.entries...); err != nil {
		return engine.Compaction{}, err
	}
	layers := slices.Concat(w.layers, []layer{w.next})
	for len(layers) > most {
		i := nextMerge(layers)
		older, newer := layers[i], layers[i+1]
		merged := layer{older.start, newer.end, mergeDates(older.dates, newer.dates), older.text + "\n" + newer.text}
		if tokens.Text(merged.text) > each {
			if merged.text, err = summarise(tokens.Entry(engine.NewMessage(engine.RoleCompactionSummary, merged.text))); err != nil {
				return engine.Compaction{}, err
			}
		}
		layers = slices.Replace(layers, i, i+2, merged)
	}
	return engine.Compaction{Summary: joinLayers(layers), FirstKeptEntryID: w.firstKept}, nil
}

func asker(rt engine.Runtime) func(context.Context, legacy.Question) (string, error) {
	return func(ctx context.Context, q legacy.Question) (string, error) {
		answer, err := rt.Complete(ctx, engine.CompleteRequest{SystemPrompt: q.System, Messages: []engine.Message{engine.NewMessage(engine.RoleUser, q.Text())}})
		if err == nil && answer.StopReason != "stop" {
			err = fmt.Errorf("the summary was cut off (%s)", answer.StopReason)
		}
		return answer.Text, err
	}
}
