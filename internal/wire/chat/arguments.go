package chat

import (
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// stringifyArguments turns arguments sent as a JSON value into the string that
// the API calls for.
func stringifyArguments(call string) string {
	arguments := gjson.Get(call, "function.arguments")
	if arguments.Type == gjson.String || arguments.Type == gjson.Null {
		return call
	}
	return setRaw(call, "function.arguments", quote(wire.Compact(arguments.Raw)))
}

// nesting follows JSON text piece by piece to tell when its outermost bracket
// has closed. Parsing the text again after each piece would be quadratic.
type nesting struct {
	started, closed   bool
	depth             int
	inString, escaped bool
}

func (n *nesting) scan(piece string) {
	for i := range len(piece) {
		n.started = true
		switch c := piece[i]; {
		case n.escaped:
			n.escaped = false
		case n.inString:
			n.escaped, n.inString = c == '\\', c != '"'
		case c == '"':
			n.inString = true
		case c == '{' || c == '[':
			n.depth++
			n.closed = false
		case c == '}' || c == ']':
			n.depth--
			n.closed = n.depth == 0
		}
	}
}
