package wire

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Refusals lists the fields that a model does not take, a line each: a name, or a name, = and the
// one value that it has refused. It is a string so that limits can be compared.
type Refusals string

// maxRefusals bounds a list. The oldest line goes, and costs one more refusal if it was needed.
const maxRefusals = 16

// Refused returns the list for one field of a request, or only for the value that it has.
func Refused(name string, value engine.JSON, onlyValue bool) Refusals {
	const maxValueBytes = 256
	if onlyValue && len(value) <= maxValueBytes {
		return Refusals(name + "=" + string(value) + "\n")
	}
	return Refusals(name + "\n")
}

// With returns both lists.
func (r Refusals) With(more Refusals) Refusals {
	lines := slices.Collect(strings.Lines(string(r)))
	for line := range strings.Lines(string(more)) {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return Refusals(strings.Join(lines[max(0, len(lines)-maxRefusals):], ""))
}

// synonyms are the two names of chat's cap on a reply. Many servers take only one.
var synonyms = map[string]string{"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

// Adapt returns a request's body without those fields, or with their synonyms, and the lines that applied.
func (r Refusals) Adapt(body []byte) (_ []byte, applied Refusals) {
	if r == "" {
		return body, ""
	}
	lines, request := slices.Collect(strings.Lines(string(r))), engine.JSON(body)
	adapted := make(engine.Object, 0, len(body)+len("_completion"))
	for name, value := range request.Members() {
		at := slices.IndexFunc(lines, func(line string) bool {
			return line == name+"\n" || Refusals(line) == Refused(name, value, true)
		})
		if at < 0 {
			adapted.Add(name, value)
			continue
		}
		applied += Refusals(lines[at])
		switch synonym := synonyms[name]; {
		case synonym == "" || request.Get(synonym) != "":
		case slices.Contains(lines, synonym+"\n"):
			applied += Refusals(synonym + "\n")
		default:
			adapted.Add(synonym, value)
		}
	}
	return adapted.Close(), applied
}

// Names returns those of the fields.
func (r Refusals) Names() (names []string) {
	for line := range strings.Lines(string(r)) {
		name, _, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		names = append(names, name)
	}
	return names
}
