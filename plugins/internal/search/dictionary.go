package search

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
)

// key stands for a term. Among millions of terms, two share one about once in a million
// indexes, and each then finds the other's documents too.
type key uint64

var (
	seed     = maphash.MakeSeed()
	stopWord = keyOf("")
)

func keyOf(term string) key { return key(maphash.String(seed, term)) }

// maxTermBytes bounds a dictionary's terms, at about four million. Only a text of ids has so many.
const maxTermBytes = 128 << 20

// dictionary says which documents have each term.
type dictionary struct {
	// once holds the terms that one document has. In a text of ids that is nearly all of them,
	// so they take no allocation and give the garbage collector nothing to follow.
	once  map[key]Posting
	often map[key][]Posting
	// listed counts the postings in often.
	listed int
}

func (d *dictionary) termBytes() int {
	const onceBytes, oftenBytes = 32, 64
	return len(d.once)*onceBytes + len(d.often)*oftenBytes
}

func (d *dictionary) bytes() int {
	const postingBytes = 12
	return d.termBytes() + d.listed*postingBytes
}

func (d *dictionary) postingsOf(term key) []Posting {
	if p, found := d.once[term]; found {
		return []Posting{p}
	}
	return d.often[term]
}

// mention counts a term in the latest document, and reports whether the term is new.
func (d *dictionary) mention(term key, document int32) (novel bool) {
	if d.once == nil {
		d.once, d.often = map[key]Posting{}, map[key][]Posting{}
	}
	if list := d.often[term]; list != nil {
		if last := &list[len(list)-1]; last.Document == document {
			last.Count++
		} else {
			d.often[term] = append(list, Posting{document, 1})
			d.listed++
		}
		return false
	}
	first, known := d.once[term]
	if known && first.Document != document {
		delete(d.once, term)
		d.often[term] = []Posting{first, {document, 1}}
		d.listed += 2
	} else {
		d.once[term] = Posting{document, first.Count + 1}
	}
	return !known
}

// dropFrom forgets a document and all after it.
func (d *dictionary) dropFrom(document int32) {
	maps.DeleteFunc(d.once, func(_ key, p Posting) bool { return p.Document >= document })
	for term, list := range d.often {
		kept := len(list)
		for kept > 0 && list[kept-1].Document >= document {
			kept--
		}
		d.listed -= len(list) - kept
		if kept == 0 {
			delete(d.often, term)
		} else if kept < len(list) {
			d.often[term] = list[:kept]
		}
	}
}

// shed forgets a quarter of the terms. It takes them from the documents that are the last to
// have the most, oldest first. Those are lists of ids, and prose keeps its words.
func (d *dictionary) shed(documents int) {
	lastTerms, order := make([]int, documents), make([]int32, documents)
	for _, p := range d.once {
		lastTerms[p.Document]++
	}
	for _, list := range d.often {
		lastTerms[list[len(list)-1].Document]++
	}
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(lastTerms[b]-lastTerms[a], int(a-b)) })
	chosen, wanted := make([]bool, documents), (len(d.once)+len(d.often))/4
	for i := 0; wanted > 0; i++ {
		chosen[order[i]] = true
		wanted -= lastTerms[order[i]]
	}
	maps.DeleteFunc(d.once, func(_ key, p Posting) bool { return chosen[p.Document] })
	for term, list := range d.often {
		if chosen[list[len(list)-1].Document] {
			delete(d.often, term)
			d.listed -= len(list)
		}
	}
}
