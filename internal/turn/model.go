package turn

import (
	"cmp"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
)

// Model is all that a host knows of a model.
type Model struct {
	Limits
	// Listed says that the operator has named it. Unserved, if set, is why no backend serves it.
	Listed   bool
	Unserved error
	// Backend is what to call its backend, and API is what that speaks.
	Backend, API string
	Capabilities []engine.Capability
	// IsProgram says that a call runs a program, which may act on what it reads.
	IsProgram bool
}

// Can reports whether the host can do that for an engine, on the model's backend.
func (m Model) Can(capability engine.Capability) bool {
	return slices.Contains(m.Capabilities, capability)
}

// Check refuses a request that has no backend, or that its backend cannot honour.
func (m Model) Check(req *wire.Request) error {
	if m.Unserved == nil && m.IsProgram && req.HasTools() && !req.NoCalls {
		return Refuse(CodeUnsupported, "tools",
			`the backend %s runs a program, which cannot call a request's tools: leave them out, or set tool_choice to "none"`, m.Backend)
	}
	if m.Unserved != nil {
		return m.Unserved
	}
	renderer := m.Target.renderer()
	if req.Referrer != nil && !renderer.IsTransparent(req.API) {
		return Unresolved(req)
	}
	if problem := renderer.Check(req); problem != nil {
		return Refuse(CodeUnsupported, problem.Param, "%v", problem)
	}
	return nil
}

// Lesson is what a call has shown of its model. Zero means nothing.
type Lesson struct {
	// Window and MaxOutput are those that a refusal named. NeedsOutputCap is as in [Limits].
	Window, MaxOutput int
	NeedsOutputCap    bool
	// Refused holds the fields without which a refused request was answered.
	Refused wire.Refusals
	// TruncatedTo is how many tokens the model read, if that seems to be only part of the prompt.
	// TruncatedFrom is then the host's count of the whole, or 0 if that is not known.
	TruncatedTo, TruncatedFrom int
}

// Target says where a model is served, and how it is spoken to. The zero value is the
// upstream, as an OpenAI-compatible API.
type Target struct {
	Backend string `json:"backend,omitempty"`
	// Renderer must be one that [wire.RendererNamed] knows.
	Renderer string `json:"renderer,omitempty"`
	// Name is what the backend calls the model, if that is not what clients do.
	Name string `json:"name,omitempty"`
	// NoThreads says that the operator has not chosen this API, and so not that the provider keeps conversations.
	NoThreads bool `json:"noThreads,omitempty"`
}

func (t Target) renderer() wire.Renderer {
	r, _ := wire.RendererNamed(t.Renderer) // the configuration has been checked
	return r
}

// render returns the body for a prompt, and notes in its plan what that lacks.
func (l Limits) render(prompt wire.Prompt, plan *events.Planned) (body []byte) {
	body, plan.Lost = l.Target.renderer().Render(prompt)
	body, adapted := l.Refused.Adapt(body)
	plan.Adapted = string(adapted)
	return body
}

// addressed returns a copy of a request, with its fields as its backend gets them.
func addressed(req *wire.Request, l Limits) *wire.Request {
	copied := *req
	copied.Fields = wire.WithModel(req.Fields, cmp.Or(l.Target.Name, req.Model))
	return &copied
}
