package chat

import (
	"slices"

	"github.com/turnpipe/turnpipe/engine"
)

// members builds a JSON object.
type members []byte

// add appends a member, unless its value is absent.
func (m *members) add(name string, value engine.JSON) {
	if value == "" {
		return
	}
	*m = append(m.named(name), value...)
}

func (m *members) addText(name, text string) { *m = engine.AppendJSONString(m.named(name), text) }

// named begins a member, after a comma unless it is its object's first.
func (m members) named(name string) []byte {
	if len(m) > 0 && m[len(m)-1] != '{' {
		m = append(m, ',')
	}
	return append(engine.AppendJSONString(m, name), ':')
}

// addAll appends the members of object, but for the named ones.
func (m *members) addAll(object engine.JSON, except ...string) {
	for name, value := range object.Members() {
		if !slices.Contains(except, name) {
			m.add(name, value)
		}
	}
}

// object returns the object, which is absent if it has no members.
func (m members) object() engine.JSON {
	if len(m) == 0 {
		return ""
	}
	return engine.JSON("{" + string(m) + "}")
}

func (m members) extra() engine.JSON { return wrap(m.object()) }

// wrap returns an Extra that holds j.
func wrap(j engine.JSON) engine.JSON { return engine.JSON("").With(extraKey, j) }

func without(object engine.JSON, names ...string) engine.JSON {
	var rest members
	rest.addAll(object, names...)
	return rest.object()
}

func array(elements []engine.JSON) engine.JSON {
	list := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, element...)
	}
	return engine.JSON(append(list, ']'))
}

func isEmpty(j engine.JSON) bool { return j == "" || j == "null" || j == "[]" }
