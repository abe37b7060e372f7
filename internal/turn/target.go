package turn

import (
	"cmp"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/render"
)

// Target says where a model is served, and how it is spoken to. The zero value is the
// upstream, as an OpenAI-compatible API.
type Target struct {
	Backend string
	// Renderer must be one that [render.Named] knows.
	Renderer string
	// Name is what the backend calls the model, if that is not what clients do.
	Name string
}

func (t Target) renderer() render.Renderer {
	r, _ := render.Named(t.Renderer) // the configuration has been checked
	return r
}

// address returns a request's fields as the backend gets them.
func (t Target) address(fields engine.JSON, model string) engine.JSON {
	return fields.With("model", engine.JSONString(cmp.Or(t.Name, model)))
}

// addressed returns a copy of a request, with its fields as its backend gets them.
func addressed(chat *openai.Request, l Limits) *openai.Request {
	c := *chat
	c.Fields = l.Target.address(c.Fields, c.Model)
	return &c
}
