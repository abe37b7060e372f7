package handlers

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/openai"
	"github.com/turnpipe/turnpipe/internal/provider"
	"github.com/turnpipe/turnpipe/internal/turn"
)

// Model returns a model's limits, and whether Models lists it: by its name, or else by
// the longest pattern that it matches. What the pattern's * matched replaces a * in the
// target's name.
func (s *Settings) Model(name string) (limits turn.Limits, listed bool) {
	if limits, listed = s.Models[name]; listed && !strings.HasSuffix(name, "*") {
		return limits, true
	}
	limits, longest := s.Limits, -1
	for pattern, l := range s.Models {
		if prefix, isPattern := strings.CutSuffix(pattern, "*"); isPattern && len(prefix) > longest && strings.HasPrefix(name, prefix) {
			l.Target.Name = strings.Replace(l.Target.Name, "*", name[len(prefix):], 1)
			limits, longest = l, len(prefix)
		}
	}
	return limits, longest >= 0
}

// route is like [Settings.Model], but refuses a model that no backend serves.
func (s *Settings) route(model string) (turn.Limits, error) {
	limits, listed := s.Model(model)
	if listed || !s.OnlyListed {
		return limits, nil
	}
	return limits, turn.Refuse(turn.CodeNoModel, "model", "there is no model %.80q. The models are: %s",
		model, cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.Models)), ", "), "none"))
}

func (p *Pipeline) backend(target turn.Target) provider.Backend {
	if named := p.cfg.Backends[target.Backend]; named != nil {
		return named
	}
	return p.cfg.Model
}

// backendOf returns a model's backend, and what to call it.
func (p *Pipeline) backendOf(model string) (backend provider.Backend, name string) {
	limits, _ := p.settings().Model(model)
	backend = p.backend(limits.Target)
	return backend, cmp.Or(limits.Target.Backend, backend.Name())
}

func (p *Pipeline) can(model string, capability engine.Capability) bool {
	backend, _ := p.backendOf(model)
	return slices.Contains(backend.Capabilities(), capability)
}

// isProgram says that a call to the model runs a program, which may act on what it reads.
func (p *Pipeline) isProgram(model string) bool {
	backend, _ := p.backendOf(model)
	return backend.API() == provider.APICommand
}

// checkServed refuses a request that has no backend, or that its backend cannot honour.
func (p *Pipeline) checkServed(chat *openai.Request) error {
	limits, err := p.settings().route(chat.Model)
	if err != nil || !p.isProgram(chat.Model) || chat.Fields.Get("tool_choice") == `"none"` {
		return err
	}
	for range chat.Tools.Elements() {
		return turn.Refuse(turn.CodeUnsupported, "tools",
			`the backend %s runs a program, which cannot call a request's tools: leave them out, or set tool_choice to "none"`, limits.Target.Backend)
	}
	return nil
}
