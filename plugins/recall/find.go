package recall

import (
	"context"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/plugins/internal/search"
)

// Found is an entry that [Find] has found.
type Found struct {
	// Position is its index among the entries, and Text its passage that matches best.
	Position int
	Text     string
	Score    float64
}

// Find returns up to limit entries that have the query's words, best first. It reads
// them all anew, so it is for a search now and then.
func Find(ctx context.Context, entries []engine.Entry, query string, limit int) (found []Found, err error) {
	a := archive{words: search.For(query)}
	for _, e := range entries {
		a.add(e)
		for more := true; more; more = a.index() {
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
		}
	}
	seen := map[int32]bool{}
	for _, hit := range a.words.Search(query, len(a.passages)) {
		if p := &a.passages[hit.Document]; !seen[p.entry] && len(found) < limit {
			seen[p.entry], found = true, append(found, Found{int(p.entry), a.text(p), hit.Score})
		}
	}
	return found, nil
}
