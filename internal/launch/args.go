package launch

import (
	"slices"
	"strings"
)

// option is one use of an option that has a value. It is Args[start:end].
type option struct {
	value      string
	start, end int
}

// optionsEnd returns the index at which the agent stops reading options.
func (p *Plan) optionsEnd() int {
	if i := slices.Index(p.Args[p.own:], "--"); i >= 0 {
		return p.own + i
	}
	return len(p.Args)
}

// options returns each use of an option that has these spellings.
func (p *Plan) options(names ...string) (found []option) {
	for i, end := p.own, p.optionsEnd(); i < end; i++ {
		name, value, joined := strings.Cut(p.Args[i], "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			found = append(found, option{value, i, i + 1})
		case i+1 < end:
			found = append(found, option{p.Args[i+1], i, i + 2})
			i++
		}
	}
	return found
}

// option returns the last use of an option, which is zero if there is none.
func (p *Plan) option(names ...string) option {
	found := p.options(names...)
	if len(found) == 0 {
		return option{}
	}
	return found[len(found)-1]
}

// hasSwitch is for an option without a value.
func (p *Plan) hasSwitch(names ...string) bool {
	return slices.ContainsFunc(p.Args[p.own:p.optionsEnd()], func(arg string) bool { return slices.Contains(names, arg) })
}

// hasSubcommand reports whether the agent's first argument is one of these.
func (p *Plan) hasSubcommand(names ...string) bool {
	return p.own < len(p.Args) && slices.Contains(names, p.Args[p.own])
}

// setOption replaces the last use of an option, or else adds it as the agent's first. The
// first name is the one to write.
func (p *Plan) setOption(value string, names ...string) {
	start, end := p.own, p.own
	if given := p.option(names...); given.end > 0 {
		start, end = given.start, given.end
	}
	p.Args = slices.Replace(p.Args, start, end, names[0], value)
}
