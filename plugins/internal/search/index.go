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
	// words spares the stemmer. It maps a stop word to nil.
	words, terms map[string]*postings
	lengths      []int32
	total, bytes int
}

type postings struct {
	term string
	list []Posting
}

// Posting says how often a document has a term.
type Posting struct{ Document, Count int32 }

// Bytes is about how much memory the index takes.
func (x *Index) Bytes() int { return x.bytes }

// Add adds the next document, and returns how many of its terms no earlier one has.
func (x *Index) Add(text string) (novel int) {
	const postingBytes = 12
	document, length := int32(len(x.lengths)), int32(0)
	for word := range Words(text) {
		p := x.postingsOf(word)
		if p == nil {
			continue
		}
		switch length++; {
		case len(p.list) > 0 && p.list[len(p.list)-1].Document == document:
			p.list[len(p.list)-1].Count++
			continue
		case len(p.list) == 0:
			novel++
		}
		p.list, x.bytes = append(p.list, Posting{document, 1}), x.bytes+postingBytes
	}
	x.lengths, x.total = append(x.lengths, length), x.total+int(length)
	return novel
}

func (x *Index) postingsOf(word string) *postings {
	const wordBytes = 160
	if p, known := x.words[word]; known {
		return p
	}
	if x.words == nil {
		x.words, x.terms = map[string]*postings{}, map[string]*postings{}
	}
	word = strings.Clone(word) // or the map would keep the whole text
	term := Term(word)
	if term != "" && x.terms[term] == nil {
		x.terms[term] = &postings{term: term}
	}
	x.words[word], x.bytes = x.terms[term], x.bytes+wordBytes+len(word)
	return x.terms[term]
}

// Truncate keeps only the first n documents.
func (x *Index) Truncate(n int) {
	if n >= len(x.lengths) {
		return
	}
	for _, p := range x.terms {
		for len(p.list) > 0 && int(p.list[len(p.list)-1].Document) >= n {
			p.list = p.list[:len(p.list)-1]
		}
	}
	for _, length := range x.lengths[n:] {
		x.total -= int(length)
	}
	x.lengths = x.lengths[:n]
}

// Match is a term, and where the index has it. It is good until the index changes.
type Match struct {
	Term     string
	Postings []Posting
	// Rarity is the term's inverse document frequency.
	Rarity float32
}

// Lookup returns the rarest of the words' terms that the index has, rarest first.
func (x *Index) Lookup(words iter.Seq[string], most int) (matches []Match) {
	seen := map[*postings]bool{nil: true}
	for word := range words {
		p, known := x.words[word]
		if !known {
			p = x.terms[Term(word)]
		}
		if !seen[p] && len(p.list) > 0 {
			seen[p], matches = true, append(matches, Match{p.term, p.list, Rarity(len(p.list), len(x.lengths))})
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(len(a.Postings), len(b.Postings)) })
	return matches[:min(most, len(matches))]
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
	for _, m := range x.Lookup(Words(query), maxTerms) {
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
