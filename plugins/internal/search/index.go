// Package search is a word index in memory, scored with BM25, for the built-in plugins.
// It needs no model and no dictionary.
package search

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
)

// BM25's parameters: how soon repeating a word stops counting, and how much a long
// document is discounted.
const (
	saturation = 0.9
	lengthBias = 0.4
)

// Index holds documents, which are numbered in the order that they were added. The zero
// value is empty. It may be read concurrently, but not while it is changed.
type Index struct {
	dictionary
	// stems spares the stemmer for the first maxStems English words.
	stems map[key]key
	// only, if set, holds the terms that are kept.
	only    map[key]bool
	lengths []int32
	total   int
}

// For returns an empty index that can answer only this query, and so takes little memory.
func For(query string) Index {
	x := Index{only: map[key]bool{}}
	for word := range Words(Shorten(query)) {
		x.only[keyOf(Term(word))] = true
	}
	return x
}

// Posting says how often a document has a term.
type Posting struct{ Document, Count int32 }

// Len counts the documents.
func (x *Index) Len() int { return len(x.lengths) }

// Bytes is about how much memory the index takes.
func (x *Index) Bytes() int {
	const stemBytes, lengthBytes = 32, 4
	return x.bytes() + len(x.stems)*stemBytes + len(x.lengths)*lengthBytes
}

// Add adds the next document, and returns how many of its terms no earlier one has.
func (x *Index) Add(text string) (novel int) {
	if x.termBytes() > maxTermBytes {
		x.shed(len(x.lengths))
	}
	document, length := int32(len(x.lengths)), int32(0)
	for word := range Words(text) {
		term := x.termOf(word)
		if term == stopWord {
			continue
		}
		length++
		if (x.only == nil || x.only[term]) && x.mention(term, document) {
			novel++
		}
	}
	x.lengths, x.total = append(x.lengths, length), x.total+int(length)
	return novel
}

// termOf is the key of [Term].
func (x *Index) termOf(word string) key {
	const maxStems = 1 << 16
	spelling := keyOf(word)
	if !isEnglish(word) {
		return spelling
	}
	term, known := x.stems[spelling]
	if known {
		return term
	}
	if x.stems == nil {
		x.stems = map[key]key{}
	}
	term = keyOf(Term(word))
	if len(x.stems) < maxStems {
		x.stems[spelling] = term
	}
	return term
}

// Truncate keeps only the first n documents.
func (x *Index) Truncate(n int) {
	if n >= len(x.lengths) {
		return
	}
	x.dropFrom(int32(n))
	for _, length := range x.lengths[n:] {
		x.total -= int(length)
	}
	x.lengths = x.lengths[:n]
}

// Match is where the index has a term. It is good until the index changes.
type Match struct {
	Postings []Posting
	// Rarity is the term's inverse document frequency.
	Rarity float32
}

// Lookup returns the rarest of the words' terms that the index has, rarest first.
func (x *Index) Lookup(words iter.Seq[string], most int) (matches []Match) {
	seen := map[key]bool{}
	for word := range words {
		term := keyOf(Term(word))
		if list := x.postingsOf(term); !seen[term] && len(list) > 0 {
			seen[term], matches = true, append(matches, Match{list, Rarity(len(list), len(x.lengths))})
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(len(a.Postings), len(b.Postings)) })
	return matches[:min(most, len(matches))]
}

// Shorten keeps as much of a query as is worth reading, half from each end.
func Shorten(query string) string {
	const maxBytes = 4 << 10
	if len(query) <= maxBytes {
		return query
	}
	const half = maxBytes / 2
	return strings.ToValidUTF8(query[:half-1]+" "+query[len(query)-half:], "")
}

// Rarity weighs a term that some of all documents have.
func Rarity(some, all int) float32 {
	return float32(math.Log(1 + (float64(all-some)+0.5)/(float64(some)+0.5)))
}

// Strength is how much a document is about a term, around 1 for a single mention.
func (x *Index) Strength(p Posting) float32 {
	count, relativeLength := float32(p.Count), float32(x.lengths[p.Document])*float32(len(x.lengths))/float32(x.total)
	return count * (saturation + 1) / (count + saturation*(1-lengthBias+lengthBias*relativeLength))
}

// Hit is a document that a query has found.
type Hit struct {
	Document int
	Score    float64
}

// Search returns up to limit documents, best first, and the later of two that are as good.
func (x *Index) Search(query string, limit int) (hits []Hit) {
	const maxTerms = 64
	scores := map[int32]float32{}
	for _, m := range x.Lookup(Words(Shorten(query)), maxTerms) {
		for _, p := range m.Postings {
			scores[p.Document] += m.Rarity * x.Strength(p)
		}
	}
	for document, score := range scores {
		hits = append(hits, Hit{int(document), float64(score)})
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(b.Document, a.Document)) })
	return hits[:min(limit, len(hits))]
}
