package recall

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/tokens"
	"github.com/turnpipe/turnpipe/legacy"
)

// minWindow is the least that a summary model is taken to read at once.
const minWindow = 1500

// rollUp is the work of one compaction. It holds copies, since the session goes on meanwhile.
type rollUp struct {
	budget int
	// layers are those there are, and start is the position at which the next one starts.
	layers []layer
	start  int
	// records are the entries to summarise, and the one after them.
	records []record
}

// occasion says why a summary is considered.
type occasion int

const (
	inBackground occasion = iota
	onRequest
	afterRefusal
	forced
)

// plan returns nil unless a summary is due, and there is a turn that can go.
func (a *archive) plan(summary *engine.Compaction, budget int, why occasion) *rollUp {
	w, size := &rollUp{budget: budget}, 0
	if summary != nil {
		var kept bool
		if w.start, kept = a.places[summary.FirstKeptEntryID]; !kept {
			return nil
		}
		size, w.layers = summary.TokensAfter, splitLayers(summary.Summary, w.start)
	}
	var all, tools, typed int
	for i := w.start; i < len(a.entries); i++ {
		r := &a.entries[i]
		all += r.tokens
		if r.toolWork {
			tools += r.tokens
		} else if r.typed {
			typed += r.tokens
		}
	}
	size = max(size, all)
	keep, due := min(budget/5, all/2), why == forced || why == afterRefusal || size > budget/2
	switch words := wordsRoom(foldShare(budget)); {
	case why == afterRefusal && isToolHeavy(tools, all):
		// The host is owed a smaller context, but the next fold fits by itself. So the reply waits for little.
		keep = max(keep, all-budget/4)
	case why == inBackground && isToolHeavy(tools, all):
		// A fold needs no model. A summary takes over only the oldest of the user's words, once a fold cannot keep all.
		keep, due = max(keep, a.tokensSince(words*2/3)), typed > words && size > budget
	case why == inBackground:
		due = due && size > windowShare(withRoomForTools(budget))*9/10
	}
	cut := a.cutFor(w.start, keep)
	if !due || cut <= w.start {
		return nil
	}
	w.records = slices.Clone(a.entries[w.start : cut+1])
	return w
}

// tokensSince counts the latest entries, among which the user has typed that many tokens.
func (a *archive) tokensSince(typed int) (total int) {
	for i := len(a.entries) - 1; i >= 0 && typed > 0; i-- {
		total += a.entries[i].tokens
		if a.entries[i].typed {
			typed -= a.entries[i].tokens
		}
	}
	return total
}

// cutFor returns the start of the earliest turn from which keep tokens are enough, or else of the latest.
func (a *archive) cutFor(covers, keep int) (cut int) {
	for i := len(a.entries) - 1; i > covers; i-- {
		if keep -= a.entries[i].tokens; keep < 0 && cut > 0 {
			break
		}
		if a.entries[i].role == engine.RoleUser {
			cut = i
		}
	}
	return cut
}

// entries returns the records whole, as the summariser takes them.
func (w *rollUp) entries() []engine.Entry {
	entries := make([]engine.Entry, len(w.records)-1)
	for i := range entries {
		r := &w.records[i]
		entries[i] = engine.Entry{Message: engine.NewMessage(r.role, r.text), Tokens: r.tokens}
		if r.label != string(r.role) {
			entries[i].Name = r.label
		}
	}
	return entries
}

// write summarises the new span, and merges layers until they are few enough. Of a span too long
// for the call's deadline it summarises the start, and the next summary goes on from there.
func (w *rollUp) write(ctx context.Context, rt engine.Runtime, focus string) (engine.Compaction, error) {
	most, each := layering(w.budget)
	summarise := func(ctx context.Context, entries ...engine.Entry) (legacy.Summary, error) {
		// The summariser keeps this last request, so it quotes no other as the one being worked on.
		entries = append(entries, engine.Entry{Message: engine.NewMessage(engine.RoleUser, "")})
		summariser := legacy.Summariser{Window: max(minWindow, w.budget), Ask: asker(rt)}
		return summariser.Summarise(ctx, legacy.Job{Entries: entries, Budget: 4 * each, Focus: focus})
	}
	reading, cancel := halfOfTimeLeft(ctx)
	defer cancel()
	next, err := summarise(reading, w.entries()...)
	if err != nil {
		return engine.Compaction{}, err
	}
	covered := min(next.Covers, len(w.records)-1)
	layers := append(slices.Clone(w.layers), layer{w.start, w.start + covered, datesOf(w.records[:covered]), next.Text})
	for len(layers) > most {
		i := nextMerge(layers)
		older, newer := layers[i], layers[i+1]
		merged := layer{older.start, newer.end, mergeDates(older.dates, newer.dates), older.text + "\n" + newer.text}
		if tokens.Text(merged.text) > each {
			shorter, err := summarise(ctx, tokens.Entry(engine.NewMessage(engine.RoleCompactionSummary, merged.text)))
			if err != nil {
				return engine.Compaction{}, err
			}
			merged.text = shorter.Text
		}
		layers = slices.Replace(layers, i, i+2, merged)
	}
	return engine.Compaction{Summary: joinLayers(layers), FirstKeptEntryID: w.records[covered].id}, nil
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
