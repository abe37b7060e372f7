package wire

import (
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
)

// markerNames are those of the members that tell a provider how much of a prompt to cache. Routers
// take one API's in another's requests, so they are no one API's own.
var markerNames = []string{"cache_control", "prompt_cache_breakpoint"}

// WithoutMarkers returns a part of a request without its cache markers, which no model sees.
func WithoutMarkers(j engine.JSON) engine.JSON {
	const deepestMarker = 6 // a schema may nest much deeper
	return withoutMarkers(j, deepestMarker)
}

func withoutMarkers(j engine.JSON, depth int) engine.JSON {
	switch {
	case depth == 0 || !slices.ContainsFunc(markerNames, func(name string) bool { return strings.Contains(string(j), name) }):
	case j.IsArray():
		var elements []engine.JSON
		for element := range j.Elements() {
			elements = append(elements, withoutMarkers(element, depth-1))
		}
		return Array(elements)
	case j.IsObject():
		var kept engine.Object
		for name, value := range j.Members() {
			if name == "properties" { // a schema's, which may have any names
				kept.Add(name, value)
			} else if !slices.Contains(markerNames, name) {
				kept.Add(name, withoutMarkers(value, depth-1))
			}
		}
		return kept.JSON()
	}
	return j
}
