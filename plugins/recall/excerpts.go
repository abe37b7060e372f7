package recall

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine/tokens"
)

const (
	// A line under minLineBytes, such as a closing brace, is shown only for the sake of its neighbours.
	minLineBytes, maxLineBytes = 16, 400
	// A paragraph ends at a blank line, or at paragraphLines.
	paragraphLines = 4
	// A name that the agent has used adds up to mostForName to the weight of a paragraph that has it.
	mostForName = 2
)

// line is what is known of all lines that read the same.
type line struct {
	weight float64
	// newest and oldest are the sources that it has been seen in so far.
	newest, oldest *source
	shown          bool
}

// paragraph is a few lines of a source: the bytes from start up to end.
type paragraph struct {
	source     *source
	start, end int
	lines      []*line
	worth      float64
}

// gist is a line without its indentation, and without the number that a listing puts before it.
func gist(text string) string {
	text = strings.TrimSpace(text)
	if rest := strings.TrimLeft(text, "0123456789"); len(rest) < len(text) {
		return strings.TrimLeft(rest, "→:|- \t")
	}
	return text
}

// excerpts returns the paragraphs that are worth most for their size, to fill about room tokens. They are in the order that they were said.
func (f folder) excerpts(sources []source, shown []string, room int) (taken []paragraph) {
	paragraphs, headed := f.paragraphs(sources, shown), map[*source]bool{}
	for i, misses := 0, 0; i < len(paragraphs) && misses < mostMisses; i++ {
		p := paragraphs[i]
		if !slices.ContainsFunc(p.lines, p.adds) {
			continue
		}
		cost := tokens.Text(p.text() + gapMarker)
		if !headed[p.source] {
			cost += tokens.Text(f.heading(p.source)) + fenceTokens
		}
		if cost > room {
			misses++
			continue
		}
		taken, headed[p.source], room = append(taken, p), true, room-cost
		for _, l := range p.lines {
			l.shown = true
		}
	}
	slices.SortFunc(taken, func(a, b paragraph) int { return cmp.Or(b.source.rank-a.source.rank, a.start-b.start) })
	return taken
}

// paragraphs returns those of the folded sources, best first.
func (f folder) paragraphs(sources []source, shown []string) (paragraphs []paragraph) {
	lines, there := map[string]*line{}, &line{shown: true}
	for _, text := range shown {
		for each := range strings.Lines(text) {
			lines[gist(each)] = there
		}
	}
	used := map[string]float64{}
	for i := range sources {
		s := &sources[i]
		if s.entry < f.cut {
			paragraphs = appendParagraphs(paragraphs, s, lines)
		}
		if s.kind == passed {
			for _, name := range distinctNames(s.text) {
				used[name] += s.weight
			}
		}
	}
	for i := range paragraphs {
		paragraphs[i].weigh(used)
	}
	slices.SortStableFunc(paragraphs, func(a, b paragraph) int { return cmp.Compare(b.worth, a.worth) })
	return paragraphs
}

func distinctNames(text string) []string { return slices.Compact(slices.Sorted(namesIn(text))) }

func (p paragraph) text() string { return p.source.text[p.start:p.end] }

// adds is false for a line that is shown, and for one that a newer source has.
func (p paragraph) adds(l *line) bool { return !l.shown && l.newest == p.source }

// weigh takes the weights of the names that the agent has used.
func (p *paragraph) weigh(used map[string]float64) {
	var ofLines, ofNames, added float64
	for _, l := range p.lines {
		if p.adds(l) {
			ofLines, added = ofLines+l.weight, added+1
		}
	}
	if added == 0 {
		return
	}
	for _, name := range distinctNames(p.text()) {
		ofNames += mostForName * used[name] / (used[name] + passedWeight)
	}
	p.worth = (ofLines + ofNames*added/float64(len(p.lines))) / float64(p.end-p.start+minLineBytes)
}

// appendParagraphs also adds the source's weight to each of its lines. Sources must come newest first.
func appendParagraphs(paragraphs []paragraph, s *source, lines map[string]*line) []paragraph {
	p, length := paragraph{source: s}, 0
	end := func(next int) {
		if len(p.lines) > 0 && !s.unquoted {
			paragraphs = append(paragraphs, p)
		}
		p, length = paragraph{source: s, start: next, end: next}, 0
	}
	for text := range strings.Lines(s.text) {
		key := gist(text)
		if key == "" || len(key) > maxLineBytes {
			end(p.end + len(text))
			continue
		}
		if len(key) >= minLineBytes {
			l := lines[key]
			if l == nil {
				l = &line{newest: s}
				lines[key] = l
			}
			if l.oldest != s {
				l.oldest, l.weight = s, l.weight+s.weight
			}
			p.lines = append(p.lines, l)
		}
		p.end, length = p.end+len(text), length+1
		if length == paragraphLines {
			end(p.end)
		}
	}
	end(0)
	return paragraphs
}

func (f folder) heading(s *source) string {
	return "\n\nFrom " + f.handleOf(s.entry).String() + ", " + s.label + ":\n"
}

// quote writes paragraphs under their sources.
func (f folder) quote(paragraphs []paragraph) string {
	var out strings.Builder
	for len(paragraphs) > 0 {
		var text strings.Builder
		s, end := paragraphs[0].source, 0
		skipTo := func(next int) {
			if skipped := s.text[end:next]; len(skipped) > minLineBytes {
				text.WriteString(gapMarker + "\n")
			} else {
				text.WriteString(skipped)
			}
		}
		for ; len(paragraphs) > 0 && paragraphs[0].source == s; paragraphs = paragraphs[1:] {
			p := paragraphs[0]
			skipTo(p.start)
			text.WriteString(s.text[p.start:p.end])
			end = p.end
		}
		skipTo(len(s.text))
		out.WriteString(f.heading(s) + fenced(strings.Trim(text.String(), "\n")))
	}
	return out.String()
}
