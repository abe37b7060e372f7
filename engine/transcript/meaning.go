package transcript

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// Meaning sorts members and respells numbers, as a round trip through a client's
// own JSON library may.
func Meaning(j engine.JSON) string {
	const usualDepth = 4
	if sorted, usual := appendSorted(make([]byte, 0, len(j)), j, usualDepth); usual {
		return string(sorted)
	}
	return roundTrip(j)
}

func roundTrip(j engine.JSON) string {
	var value any
	if json.Unmarshal([]byte(j), &value) != nil {
		return string(j)
	}
	sorted, _ := json.Marshal(value) // what was just decoded can be encoded
	canonical, _ := engine.ParseJSON(sorted)
	return string(canonical)
}

// appendSorted does what [roundTrip] would, without decoding it, for a value of no more than that
// depth which repeats no name and has only numbers with one spelling. For any other it returns false.
func appendSorted(dst []byte, j engine.JSON, depth int) (_ []byte, usual bool) {
	const exactDigits = 15
	switch {
	case j == "" || depth < 0:
		return nil, false
	case j.IsObject():
		return appendSortedObject(dst, j, depth)
	case j.IsArray():
		dst = append(dst, '[')
		for element := range j.Elements() {
			if dst, usual = appendSorted(dst, element, depth-1); !usual {
				return nil, false
			}
			dst = append(dst, ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']'), true
	}
	isWhole := len(j) <= exactDigits && strings.Trim(string(j), "-0123456789") == ""
	return append(dst, j...), j[0] == '"' || j == "true" || j == "false" || j == "null" || isWhole
}

func appendSortedObject(dst []byte, j engine.JSON, depth int) (_ []byte, usual bool) {
	type member struct {
		name  string
		value engine.JSON
	}
	var members []member
	for name, value := range j.Members() {
		members = append(members, member{name, value})
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for i, m := range members {
		dst, usual = appendSorted(append(engine.AppendJSONString(dst, m.name), ':'), m.value, depth-1)
		if !usual || i > 0 && m.name == members[i-1].name {
			return nil, false
		}
		dst = append(dst, ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), true
}
