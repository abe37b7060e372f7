package whatif

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpipe/turnpipe/engine"
)

// Kind says how the rerun's prompt differs from the recorded one.
type Kind string

// The kinds of [Difference].
const (
	Missing   Kind = "missing"
	Extra     Kind = "extra"
	Different Kind = "different"
)

const (
	// More than maxUnfolded messages in a row that differ in one way are told as one.
	maxUnfolded  = 3
	excerptRunes = 60
	// An excerpt of a changed message begins leadBytes before the change.
	leadBytes = 16
)

// Difference concerns Count messages in a row, and describes the first.
type Difference struct {
	Kind Kind `json:"kind"`
	// Entry and Last name the first and the last. A message that no transcript holds has no id.
	Entry string      `json:"entry,omitempty"`
	Last  string      `json:"last,omitempty"`
	Count int         `json:"count"`
	Role  engine.Role `json:"role"`
	// Recorded and Rerun are excerpts, and Tokens is what the rerun has more.
	Recorded string `json:"recorded,omitempty"`
	Rerun    string `json:"rerun,omitempty"`
	Tokens   int    `json:"tokens"`
	// Moved says that it comes before a message that it followed.
	Moved bool `json:"moved,omitempty"`

	// at is its index in its prompt.
	at int
}

// likenesses say, surest first, what makes two parts the same message. An empty key
// matches nothing. Excerpts and engines' copies have lost their ids, and summaries
// never share one.
var likenesses = []func(part) (key [2]string){
	func(p part) [2]string { return [2]string{p.sent, p.ID} },
	func(p part) [2]string { return [2]string{p.sent} },
	func(p part) [2]string { return [2]string{p.ID} },
	func(p part) [2]string {
		switch {
		case p.Role == engine.RoleCompactionSummary || p.Role == roleAddition:
			return [2]string{string(p.Role)}
		case p.Timestamp == 0:
			return [2]string{}
		}
		return [2]string{string(p.Role), fmt.Sprint(p.Timestamp, " ", p.ToolCallID)}
	},
}

// pair returns, for each part of the rerun, the index of the recorded one or -1.
func pair(recorded, rerun []part) (partners []int, taken []bool) {
	partners, taken = slices.Repeat([]int{-1}, len(rerun)), make([]bool, len(recorded))
	for _, keyOf := range likenesses {
		free := map[[2]string][]int{}
		for i, p := range recorded {
			if key := keyOf(p); !taken[i] && key[0] != "" {
				free[key] = append(free[key], i)
			}
		}
		for j, p := range rerun {
			key := keyOf(p)
			// Two entries with ids of their own are two messages, however alike.
			if alike := free[key]; partners[j] < 0 && len(alike) > 0 && !distinct(recorded[alike[0]], p) {
				partners[j], taken[alike[0]], free[key] = alike[0], true, alike[1:]
			}
		}
	}
	return partners, taken
}

func distinct(a, b part) bool {
	return a.ID != "" && b.ID != "" && a.ID != b.ID && a.Role != engine.RoleCompactionSummary
}

func compare(recorded, rerun prompt) []Difference {
	if recorded.hash == rerun.hash {
		return nil
	}
	var found []Difference
	partners, taken := pair(recorded.parts, rerun.parts)
	for i, p := range recorded.parts {
		if !taken[i] {
			found = append(found, Difference{Kind: Missing, Entry: p.ID, Role: p.Role, Recorded: excerpt(p.text(), 0), Tokens: -p.Tokens, at: i})
		}
	}
	previous := -1
	for j, p := range rerun.parts {
		i := partners[j]
		if i < 0 {
			found = append(found, Difference{Kind: Extra, Entry: p.ID, Role: p.Role, Rerun: excerpt(p.text(), 0), Tokens: p.Tokens, at: j})
			continue
		}
		if was := recorded.parts[i]; was.sent != p.sent || i < previous {
			from := divergence(was.text(), p.text())
			found = append(found, Difference{
				Kind: Different, Entry: cmp.Or(was.ID, p.ID), Role: p.Role, Moved: i < previous, Tokens: p.Tokens - was.Tokens,
				Recorded: excerpt(was.text(), from), Rerun: excerpt(p.text(), from), at: j,
			})
		}
		previous = i
	}
	switch {
	case recorded.maxOutput != rerun.maxOutput:
		found = append(found, Difference{Kind: Different, Role: roleRequest, Recorded: recorded.outputCap(), Rerun: rerun.outputCap()})
	case len(found) == 0 && recorded.hash != "": // a backend's format can hold more than the parts do
		found = append(found, Difference{Kind: Different, Role: roleRequest, Recorded: "hash " + recorded.hash, Rerun: "hash " + rerun.hash})
	}
	return fold(found)
}

func (p prompt) outputCap() string {
	if p.maxOutput == 0 {
		return "the client's cap on the reply"
	}
	return fmt.Sprintf("a reply of at most %d tokens", p.maxOutput)
}

func fold(found []Difference) (folded []Difference) {
	for start, end := 0, 0; start < len(found); start = end {
		run := found[start]
		for end = start + 1; end < len(found) && found[end].Kind == run.Kind && found[end].at == run.at+end-start; end++ {
			run.Last, run.Tokens = found[end].Entry, run.Tokens+found[end].Tokens
		}
		if run.Count = end - start; run.Count > maxUnfolded {
			folded = append(folded, run)
			continue
		}
		for _, d := range found[start:end] {
			d.Count = 1
			folded = append(folded, d)
		}
	}
	return folded
}

func (p part) text() string {
	texts := []string{p.Text()}
	for _, call := range p.ToolCalls() {
		texts = append(texts, fmt.Sprintf("%s(%s)", call.Name, call.Arguments))
	}
	return strings.TrimSpace(strings.Join(texts, " "))
}

// divergence returns where excerpts have to begin to show how two texts differ.
func divergence(a, b string) (from int) {
	for from < min(len(a), len(b)) && a[from] == b[from] {
		from++
	}
	if a == b || from < 2*leadBytes {
		return 0
	}
	for from -= leadBytes; from > 0 && !utf8.RuneStart(a[from]); {
		from--
	}
	return from
}

func excerpt(text string, from int) string {
	short := fmt.Sprintf("%.*s", excerptRunes, text[from:])
	if from+len(short) < len(text) {
		short += "…"
	}
	if from > 0 {
		return "…" + short
	}
	return short
}
