package chat

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// maxMergeDepth bounds the descent into nested deltas. Anything deeper is
// replaced whole.
const maxMergeDepth = 4

// object is a JSON object that is built from deltas and keeps its keys in the
// order they came. It never holds more than the reply that fed it.
type object struct {
	keys   []string
	fields map[string]*field
}

// field is a value under construction. The first of items, text, nested and raw
// that is not empty is the value, and with none it is null.
type field struct {
	items []string
	// text is the inside of a JSON string, still escaped, so that a surrogate
	// pair or a character split between two chunks joins up again.
	text   []byte
	nested object
	raw    string
}

func (o *object) empty() bool { return len(o.keys) == 0 }

// field returns the field called key, adding it as null if need be.
func (o *object) field(key string) *field {
	if o.fields == nil {
		o.fields = map[string]*field{}
	}
	if o.fields[key] == nil {
		o.fields[key] = &field{}
		o.keys = append(o.keys, key)
	}
	return o.fields[key]
}

func (o *object) set(key, raw string) { *o.field(key) = field{raw: raw} }

// replace keeps the latest value, except that the placeholders with which
// servers pad their chunks never displace a real one.
func (o *object) replace(key string, value gjson.Result) {
	f := o.field(key)
	if placeholder := value.Raw == "null" || value.Raw == `""` || value.Raw == "0"; !placeholder || f.isNull() {
		*f = field{raw: value.Raw}
	}
}

// extend treats value as the next piece: strings are concatenated, arrays
// appended and objects merged.
func (o *object) extend(key string, value gjson.Result, depth int) {
	f := o.field(key)
	switch {
	case value.Type == gjson.String && !isLabel(key):
		f.raw = `""`
		f.text = append(f.text, value.Raw[1:len(value.Raw)-1]...)
	case value.IsArray():
		f.raw = "[]"
		for _, item := range value.ForEach {
			f.textToPart()
			f.items = append(f.items, item.Raw)
		}
	case value.IsObject() && depth < maxMergeDepth:
		f.raw = "{}"
		for k, v := range value.ForEach {
			f.nested.extend(k.Str, v, depth+1)
		}
	default:
		o.replace(key, value)
	}
}

// isLabel reports whether a string of this name comes whole, and may be
// repeated in every chunk, rather than in pieces.
func isLabel(key string) bool {
	switch key {
	case "role", "id", "type", "name", "channel", "format":
		return true
	}
	return strings.HasSuffix(key, "signature")
}

func (o *object) render() string {
	var out engine.Object
	for _, key := range o.keys {
		out.Add(key, engine.JSON(o.fields[key].render()))
	}
	return string(out.Close())
}

func (f *field) isNull() bool { return f.raw == "" || f.raw == "null" }

// textToPart keeps the text of content that is streamed partly as strings and
// partly as arrays of parts, as Mistral's reasoning models do.
func (f *field) textToPart() {
	if len(f.text) > 0 {
		f.items = append(f.items, `{"type":"text","text":"`+string(f.text)+`"}`)
		f.text = nil
	}
}

func (f *field) render() string {
	switch {
	case len(f.items) > 0:
		f.textToPart()
		return wire.Array(f.items)
	case len(f.text) > 0:
		return `"` + string(f.text) + `"`
	case !f.nested.empty():
		return f.nested.render()
	case f.isNull():
		return "null"
	}
	return f.raw
}

// joinReasoning makes whole blocks of the pieces in which OpenRouter streams reasoning_details.
// A signature comes last and covers the whole text, so pieces that went back would be refused.
func joinReasoning(pieces []string) (blocks []string) {
	var open object
	var last gjson.Result
	flush := func() {
		if !open.empty() {
			blocks = append(blocks, open.render())
			open = object{}
		}
	}
	for _, raw := range pieces {
		piece := gjson.Parse(raw)
		kind := piece.Get("type").Str
		if kind != last.Get("type").Str || piece.Get("index").Raw != last.Get("index").Raw || last.Get("signature").Str != "" {
			flush()
		}
		last = piece
		if kind != "reasoning.text" && kind != "reasoning.summary" {
			blocks = append(blocks, raw)
			continue
		}
		for key, value := range piece.ForEach {
			open.extend(key.Str, value, 0)
		}
	}
	flush()
	return blocks
}
