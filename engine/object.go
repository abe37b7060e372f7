package engine

import "slices"

// Object builds a JSON object in canonical form, in the order that members are added.
// The zero value is empty. To build one at the end of a buffer, start from
// Object(append(buffer, '{')) and finish with [Object.Close].
type Object []byte

// ObjectOf takes names and values in turn, and leaves out the values that are absent.
// An object with no members is absent too.
func ObjectOf(pairs ...JSON) JSON {
	size := len("{}")
	for _, part := range pairs {
		size += len(part) + len(`":`)
	}
	out := make(Object, 0, size)
	for pair := range slices.Chunk(pairs, 2) {
		out.Add(string(pair[0]), pair[1])
	}
	return out.JSON()
}

// Add appends a member, unless its value is absent.
func (o *Object) Add(name string, value JSON) {
	if value != "" {
		*o = append(o.begin(name), value...)
	}
}

// AddText appends a member whose value is a string, even an empty one.
func (o *Object) AddText(name, text string) { *o = AppendJSONString(o.begin(name), text) }

// AddAll appends the members of another object, except the named ones.
func (o *Object) AddAll(from JSON, except ...string) {
	for name, value := range from.Members() {
		if !slices.Contains(except, name) {
			o.Add(name, value)
		}
	}
}

// begin appends all that comes before a member's value. No value ends in an opening
// brace, so one at the end means that this member is the first.
func (o Object) begin(name string) []byte {
	if len(o) == 0 {
		o = append(o, '{')
	} else if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(AppendJSONString(o, name), ':')
}

// JSON returns the object, which is absent if it has no members.
func (o Object) JSON() JSON {
	if len(o) == 0 {
		return ""
	}
	return JSON(o.Close())
}

// Close ends the object and returns its bytes without copying them. With no members it is {}.
func (o Object) Close() []byte {
	if len(o) == 0 {
		return []byte("{}")
	}
	return append(o, '}')
}

// Without returns the object j less the named members. One left with none is absent.
func (j JSON) Without(names ...string) JSON {
	var rest Object
	rest.AddAll(j, names...)
	return rest.JSON()
}
