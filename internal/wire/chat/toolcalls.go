package chat

import (
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/wire"
)

const maxToolCalls = 4096

// toolCalls sorts one choice's tool-call deltas into calls. Servers omit,
// repeat and reuse both indexes and ids, so neither is trusted alone.
type toolCalls struct {
	list    []*toolCall
	byID    map[string]*toolCall // the latest call under each upstream id
	byIndex map[int64]*toolCall  // the latest call at each upstream index
	latest  *toolCall
}

type toolCall struct {
	index      int    // its place in list, which is what the client is told
	upstreamID string // empty if the upstream gave none
	name       []byte
	fields     object
	arguments  wire.Nesting
}

// add takes in one delta and returns it repaired, so that a client that folds
// by index and concatenates strings ends up with the same calls as we do.
// It returns "" for a delta that only pads its chunk.
func (t *toolCalls) add(delta gjson.Result) (string, error) {
	var raw string
	call := t.continued(delta)
	if call == nil {
		if isPadding(delta) {
			return "", nil
		}
		var err error
		call, raw, err = t.open(delta)
		if err != nil {
			return "", err
		}
	} else {
		raw = call.dropRepeats(delta)
	}

	index := delta.Get("index")
	if index.Type == gjson.Number {
		t.byIndex[index.Int()] = call
	}
	if want := strconv.Itoa(call.index); index.Raw != want {
		raw = setRaw(raw, "index", want)
	}
	raw = stringifyArguments(raw)
	t.latest = call
	call.absorb(gjson.Parse(raw))
	return raw, nil
}

// isPadding reports whether a delta says nothing of any call.
func isPadding(delta gjson.Result) bool {
	for key, value := range delta.ForEach {
		if key.Str != "index" && key.Str != "type" && IsSet(value) {
			return false
		}
	}
	return true
}

// continued returns the call that delta belongs to, or nil if it starts one.
func (t *toolCalls) continued(delta gjson.Result) *toolCall {
	id, name := delta.Get("id").Str, delta.Get("function.name").Str
	arguments := delta.Get("function.arguments").String()

	call, newIndex := t.latest, false
	if index := delta.Get("index"); index.Type == gjson.Number {
		if atIndex := t.byIndex[index.Int()]; atIndex != nil {
			call = atIndex
		} else {
			newIndex = true
		}
	}
	if call == nil {
		return nil
	}
	if known := t.byID[id]; known != nil && id != call.upstreamID {
		call = known
	}
	newID := id != "" && id != call.upstreamID

	switch {
	case newID || newIndex:
		// Some servers give each fragment a fresh id or index. A fragment has
		// no name, and follows arguments that are still open.
		if name != "" || arguments == "" || call.arguments.Closed {
			return nil
		}
	case name == "" || len(call.name) == 0:
	case name != string(call.name):
		// Where calls have ids, a new name without one is the rest of a name.
		if call.upstreamID == "" || call.arguments.Started {
			return nil
		}
	case call.arguments.Closed && (call.upstreamID == "" || strings.HasPrefix(arguments, "{")):
		return nil // the same tool, called again
	}
	return call
}

// open registers a new call, and returns it with a type and an id of its own.
func (t *toolCalls) open(first gjson.Result) (*toolCall, string, error) {
	if len(t.list) == maxToolCalls {
		return nil, "", wire.Cutf("has more than %d tool calls", maxToolCalls)
	}
	if t.list == nil {
		t.byID, t.byIndex = map[string]*toolCall{}, map[int64]*toolCall{}
	}
	raw := first.Raw
	call := &toolCall{index: len(t.list), upstreamID: first.Get("id").Str}
	if call.upstreamID == "" || t.byID[call.upstreamID] != nil {
		// 31 characters, within what OpenAI and Anthropic accept.
		raw = setRaw(raw, "id", quote("call_"+rand.Text()))
	}
	if call.upstreamID != "" {
		t.byID[call.upstreamID] = call
	}
	if first.Get("type").Str == "" {
		raw = setRaw(raw, "type", `"function"`)
	}
	t.list = append(t.list, call)
	return call, raw, nil
}

// whole reports whether every call's arguments parse. A tool without
// parameters may get none at all, which only a finish reason tells from a cut.
func (t *toolCalls) whole(finished bool) bool {
	for _, call := range t.list {
		function := gjson.Get(call.render(), "function")
		arguments := function.Get("arguments").Str
		if function.Exists() && !json.Valid([]byte(arguments)) && (arguments != "" || !finished) {
			return false
		}
	}
	return true
}

func (t *toolCalls) render() string {
	calls := make([]string, len(t.list))
	for i, call := range t.list {
		calls[i] = call.render()
	}
	return wire.Array(calls)
}

// dropRepeats removes from a later delta what a client would add a second time.
func (c *toolCall) dropRepeats(delta gjson.Result) string {
	raw := delta.Raw
	if delta.Get("id").String() != "" {
		raw = unset(raw, "id")
	}
	if name := delta.Get("function.name").Str; name != "" && name == string(c.name) {
		raw = unset(raw, "function.name")
	}
	return raw
}

func (c *toolCall) absorb(delta gjson.Result) {
	for key, value := range delta.ForEach {
		if key.Str != "index" {
			c.fields.extend(key.Str, value, 0)
		}
	}
	c.name = append(c.name, delta.Get("function.name").Str...)
	c.arguments.Scan(delta.Get("function.arguments").Str)
}

func (c *toolCall) render() string {
	if function := c.fields.fields["function"]; function != nil && !function.isNull() {
		function.nested.set("name", quote(string(c.name)))
		if function.nested.field("arguments").isNull() {
			function.nested.set("arguments", `""`)
		}
	}
	return c.fields.render()
}

// stringifyArguments turns arguments sent as a JSON value into the string that
// the API calls for.
func stringifyArguments(call string) string {
	arguments := gjson.Get(call, "function.arguments")
	if arguments.Type == gjson.String || arguments.Type == gjson.Null {
		return call
	}
	return setRaw(call, "function.arguments", quote(wire.Compact(arguments.Raw)))
}
