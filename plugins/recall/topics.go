package recall

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine/tokens"
)

// A line of the index has the latest use of up to mostTools, and up to mostNames.
const mostTools, mostNames = 3, 160

// topic is a line of a digest's index: a file, or else one text.
type topic struct {
	title string
	// uses holds the latest call of each of tools on the file. Latest is the newest entry of all.
	tools, uses []string
	latest      int
	names       []string
	listed      bool
}

func (t *topic) isFile() bool { return len(t.uses) > 0 }

func (t *topic) line() string {
	line := "- " + t.title
	if t.isFile() {
		line += " (" + strings.Join(t.uses, ", ") + ")"
	}
	if len(t.names) > 0 {
		line += ": " + strings.Join(slices.Sorted(slices.Values(t.names)), ", ")
	}
	return line
}

// mention is a name, or a file itself if that is empty, with the topic that it is listed under.
type mention struct {
	name   string
	topic  *topic
	weight float64
	// oldest is the last source that has been counted.
	oldest *source
}

// index lists the weightiest files, and the weightiest names that the shown texts lack, in about room tokens.
func (f folder) index(sources []source, shown []string, room int) string {
	there := map[string]bool{}
	show := func(text string) {
		for name := range namesIn(text) {
			there[name] = true
		}
	}
	for _, text := range shown {
		show(text)
	}
	mentions := f.mentions(sources, there)
	slices.SortStableFunc(mentions, func(a, b *mention) int { return cmp.Compare(b.weight, a.weight) })
	var listed []*topic
	for i, misses := 0, 0; i < len(mentions) && misses < mostMisses; i++ {
		name, t := mentions[i].name, mentions[i].topic
		if there[name] || len(t.names) == mostNames {
			continue
		}
		cost, isNew := 0, !strings.HasSuffix(t.title, name)
		if !t.listed {
			cost += tokens.Text(t.line()) + 1
		}
		if isNew {
			cost += tokens.Text(" "+name) + 1
		}
		if cost > room {
			misses++
			continue
		}
		if !t.listed {
			t.listed, listed = true, append(listed, t)
			show(t.title)
		}
		if isNew {
			t.names = append(t.names, name)
			show(name)
		}
		room -= cost
	}
	slices.SortStableFunc(listed, func(a, b *topic) int { return a.latest - b.latest })
	lines := make([]string, len(listed))
	for i, t := range listed {
		lines[i] = t.line()
	}
	return strings.Join(lines, "\n")
}

// mentions weighs the files of the folded sources, and their names that are not there already.
func (f folder) mentions(sources []source, there map[string]bool) (mentions []*mention) {
	files, names := map[string]*mention{}, map[string]*mention{}
	for i := range sources {
		s := &sources[i]
		if s.entry >= f.cut {
			continue
		}
		t := &topic{title: f.handleOf(s.entry).String() + " " + oneLine(s.label, resultBytes), latest: s.entry}
		if c := s.call; c.file != "" {
			if files[c.file] == nil {
				files[c.file] = &mention{topic: &topic{title: c.file, latest: s.entry}}
				mentions = append(mentions, files[c.file])
			}
			files[c.file].weight += s.weight
			t = files[c.file].topic
			if len(t.tools) < mostTools && !slices.Contains(t.tools, c.tool) {
				t.tools, t.uses = append(t.tools, c.tool), append(t.uses, c.tool+" "+f.handleOf(f.longerOf(c)).String())
			}
		}
		for name := range namesIn(s.text) {
			isEitherOr := s.kind == said && strings.Count(name, "/") == 1 && !hasExtension(name)
			if there[name] || isEitherOr {
				continue
			}
			m := names[name]
			if m == nil {
				m = &mention{name: name, topic: t}
				names[name], mentions = m, append(mentions, m)
			}
			if m.oldest != s {
				m.oldest, m.weight = s, m.weight+s.weight
			}
			if t.isFile() && !m.topic.isFile() {
				m.topic = t // a file says more about a name than a command that printed it
			}
		}
	}
	return mentions
}

// longerOf returns the entry that has more of a call's matter: the result of a read, but the call of a write.
func (f folder) longerOf(c call) int {
	size := 0
	for _, a := range c.arguments {
		size += len(a.value)
	}
	if c.result > 0 && len(f.entries[c.result].Text()) > size {
		return c.result
	}
	return c.entry
}
