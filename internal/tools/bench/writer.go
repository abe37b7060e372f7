package bench

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"

	"github.com/tiktoken-go/tokenizer/codec"
)

// vocabulary has real words, roughly with the commonest first, as the tokenizer ranks them.
var vocabulary = sync.OnceValue(func() (words []string) {
	const size = 12_000
	tokenizer, isWord := codec.NewO200kBase(), regexp.MustCompile(`^ [a-z]{2,}$`)
	for id := uint(0); len(words) < size; id++ {
		token, err := tokenizer.Decode([]uint{id})
		if err != nil {
			panic(err) // the tokenizer has several times as many words
		}
		if isWord.MatchString(token) {
			words = append(words, token[1:])
		}
	}
	return words
})

// writer makes seeded text that compresses no better than real prose and code do. A test holds that.
type writer struct {
	random *rand.Rand
	rank   *rand.Zipf
	words  []string
	// names are those that its code has used.
	names []string
}

func newWriter(seed uint64) *writer {
	random, words := rand.New(rand.NewPCG(seed, 1)), vocabulary()
	return &writer{random: random, rank: rand.NewZipf(random, 1.05, 10, uint64(len(words)-1)), words: words}
}

func (w *writer) word() string { return w.words[w.rank.Uint64()] }

func (w *writer) capitalised() string {
	word := w.word()
	return strings.ToUpper(word[:1]) + word[1:]
}

// name is new, or as often one of the latest, since code keeps to a few names at a time.
func (w *writer) name() string {
	const latest = 12
	if len(w.names) > 0 && w.random.IntN(2) == 0 {
		return w.names[w.random.IntN(len(w.names))]
	}
	name := w.word()
	if w.random.IntN(3) == 0 {
		name += w.capitalised()
	}
	w.names = append(w.names[max(0, len(w.names)-latest):], name)
	return name
}

// around gives a size from a half to one and a half of the mean.
func (w *writer) around(mean int) int { return mean/2 + w.random.IntN(mean+1) }

// prose is sentences of that many bytes. It needs no escaping.
func (w *writer) prose(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(w.capitalised())
		for range w.around(10) {
			text.WriteString(" " + w.word())
		}
		text.WriteString([]string{". ", ". ", ". ", "? ", ": ", ", 42. "}[w.random.IntN(6)])
	}
	return text.String()[:size-1] + "."
}

// statements are lines of code, in which each $ stands for a name and each # for a number.
var statements = []string{
	`if $ := $.$($, "$"); $ != nil {`, `return fmt.Errorf("$ $ %q: %w", $, $)`, `}`, `}`, ``,
	`for _, $ := range $.$ {`, `$[#] = append($, "$\n")`, `// $ $ $ $ $`, `func ($ *$) $($ int) error {`,
	`case "$", "$":`, `$: ${"$": #, "$": #},`, `$, $ = $(#), $ && $ < #`,
}

// code is that many bytes of indented lines, full of what JSON must escape.
func (w *writer) code(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString("\t\t\t"[:w.random.IntN(4)])
		for _, c := range []byte(statements[w.random.IntN(len(statements))]) {
			switch c {
			case '$':
				text.WriteString(w.name())
			case '#':
				fmt.Fprint(&text, w.random.IntN(1000))
			default:
				text.WriteByte(c)
			}
		}
		text.WriteByte('\n')
	}
	return text.String()[:size]
}
