package recall

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/engine/transcript"
)

// What an agent will need next is mostly what it has used often and lately. So each line and name of the folded
// entries gets a weight for each text that has it: more for a newer text, and for one that the agent passed to a tool.

const (
	// A text weighs half as much once halfAge tokens have followed it, and a third after twice as many.
	halfAge = 8000
	// An argument weighs as much as passedWeight other texts.
	passedWeight = 3

	// A fold reads up to maxSourceBytes of a text, and bytesReadPerToken for each token of its digest.
	maxSourceBytes    = 128 << 10
	bytesReadPerToken = 64
)

type sourceKind int

const (
	said sourceKind = iota
	passed
	returned
)

// source is a text of an entry: what it says, an argument of one of its calls, or a result.
type source struct {
	kind sourceKind
	// rank counts from the newest source.
	entry, rank int
	// label says what the text is, and call is the one that it belongs to, if any.
	label, text string
	call        call
	weight      float64
	// unquoted says that no excerpt is taken from it.
	unquoted bool
}

// sources returns the texts of the entries that the fold has seen, newest first, as far back as it reads.
func (f folder) sources() (sources []source) {
	room := f.digest * bytesReadPerToken
	add := func(s source) {
		if room <= 0 || strings.TrimSpace(s.text) == "" {
			return
		}
		s.rank, s.text = len(sources), transcript.Clip(s.text, maxSourceBytes)
		s.weight = halfAge / float64(halfAge+f.before[f.seen].all-f.before[s.entry+1].all)
		if s.kind == passed {
			s.weight *= passedWeight
		}
		sources, room = append(sources, s), room-len(s.text)-len(s.label)
	}
	for i := f.seen - 1; i >= 0 && room > 0; i-- {
		e := &f.entries[i]
		if e.Role == engine.RoleToolResult {
			continue
		}
		for _, c := range slices.Backward(callsAt(f.entries[:f.seen], i)) {
			if c.result > 0 {
				add(source{kind: returned, entry: c.result, label: "the result of " + c.describe(callBytes), text: f.entries[c.result].Text(), call: c})
			}
			for n, a := range slices.Backward(c.arguments) {
				// What an edit has replaced would mislead, and a path or an option says nothing by itself.
				unquoted := strings.HasPrefix(a.name, "old") || (n > 0 || a.value == c.file) && !needsFence(a.value)
				add(source{kind: passed, entry: i, label: strings.TrimSpace(a.name + " of " + c.tool + " " + c.file), text: a.value, call: c, unquoted: unquoted})
			}
		}
		add(source{kind: said, entry: i, label: "the " + string(e.Role) + "'s words", text: e.Text()})
	}
	return sources
}

// textsOf returns what a model reads in some entries.
func textsOf(entries []engine.Entry) (texts []string) {
	for i := range entries {
		texts = append(texts, transcript.Clip(entries[i].Text(), maxSourceBytes))
		for _, c := range callsAt(entries[i:i+1], 0) {
			for _, a := range c.arguments {
				texts = append(texts, transcript.Clip(a.value, maxSourceBytes))
			}
		}
	}
	return texts
}
