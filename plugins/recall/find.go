package recall

import (
	"github.com/turnpipe/turnpipe/engine"
)

// Found is an entry that [Find] has found.
type Found struct {
	// Position is its index among the entries, and Text its passage that matches best.
	Position int
	Text     string
	Score    float64
}

// Find returns up to limit entries that have the query's words, best first. It indexes
// them anew, so it is for a search now and then.
func Find(entries []engine.Entry, query string, limit int) (found []Found) {
	var a archive
	for _, e := range entries {
		a.add(e)
	}
	seen := map[int32]bool{}
	for _, hit := range a.words.Search(shorten(query), len(a.passages)) {
		if p := &a.passages[hit.Document]; !seen[p.entry] && len(found) < limit {
			seen[p.entry], found = true, append(found, Found{int(p.entry), a.text(p), hit.Score})
		}
	}
	return found
}
