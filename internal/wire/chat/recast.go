package chat

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Recaster turns a reply of another API into chat chunks as it arrives, and folds those.
// After its first error it sends nothing more, so a reader checks Err only between events.
type Recaster struct {
	Out *Outlet
	// Envelope holds the members that every chunk has before its choices.
	Envelope engine.JSON
	// Begun says that a chunk has gone out. The first one has the role.
	Begun bool
	Err   error
	fold  fold
}

// ChunkEnvelope returns an envelope for a reply that does not say when it was made.
func ChunkEnvelope(id, model string) engine.JSON {
	return engine.ObjectOf("id", engine.JSONString(id), "object", `"chat.completion.chunk"`,
		"created", wire.Number(time.Now().Unix()), "model", engine.JSONString(model))
}

// Delta sends the next piece of one of the message's fields.
func (r *Recaster) Delta(field, value engine.JSON) {
	var role engine.JSON
	if !r.Begun {
		role = `"assistant"`
	}
	r.Begun = true
	r.send(`[{"index":0,"delta":`+engine.ObjectOf("role", role, field, value)+`,"finish_reason":null}]`, "")
}

// Say is Delta for text. It sends nothing if there is none.
func (r *Recaster) Say(field, text string) {
	if text != "" {
		r.Delta(engine.JSON(field), engine.JSONString(text))
	}
}

// OpenCall begins a tool call. Its kind is function or custom, and field names what it is called with.
func (r *Recaster) OpenCall(index int, id, name string, kind, field engine.JSON, value string) {
	call := engine.ObjectOf("index", wire.Number(index), "id", engine.JSONString(id), "type", `"`+kind+`"`,
		kind, engine.ObjectOf("name", engine.JSONString(name), field, engine.JSONString(value)))
	r.Delta("tool_calls", "["+call+"]")
}

// ExtendCall sends the next piece of a function's arguments, if there is one.
func (r *Recaster) ExtendCall(index int, arguments string) {
	if arguments != "" {
		r.Delta("tool_calls", `[{"index":`+wire.Number(index)+`,"function":{"arguments":`+engine.JSONString(arguments)+`}}]`)
	}
}

// HasCalls reports whether the message has any tool call so far.
func (r *Recaster) HasCalls() bool { return len(r.fold.choice(0).calls.list) > 0 }

// Finish sends the finish reason, and the API's own word for it unless that is absent.
func (r *Recaster) Finish(reason string, native engine.JSON) {
	r.send("["+engine.ObjectOf("index", "0", "delta", "{}", "finish_reason", engine.JSONString(reason), "native_finish_reason", native)+"]", "")
}

// Usage sends the counts, which come last.
func (r *Recaster) Usage(usage engine.JSON) { r.send("[]", usage) }

// MarkUnstored notes in the completion, and in no chunk, that the provider has not kept the reply.
func (r *Recaster) MarkUnstored() { r.fold.top.set("store", "false") }

// End returns the reply. Done says that it was seen to its very end.
func (r *Recaster) End(done bool) (*Reply, error) {
	if r.Err != nil {
		return nil, r.Err
	}
	return endStream(&r.fold, done, r.Out)
}

func (r *Recaster) send(choices, usage engine.JSON) {
	if r.Err != nil {
		return
	}
	var chunk engine.Object
	chunk.AddAll(r.Envelope)
	chunk.Add("choices", choices)
	chunk.Add("usage", usage)
	// This escapes U+2028 and U+2029 too, at which some clients would end the event's line.
	var escaped bytes.Buffer
	json.HTMLEscape(&escaped, chunk.Close())
	r.Err = r.fold.relay(gjson.Parse(escaped.String()), r.Out)
}
