package handlers

import (
	"strings"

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

func (p *Pipeline) backend(target turn.Target) provider.Backend {
	if named := p.cfg.Backends[target.Backend]; named != nil {
		return named
	}
	return p.cfg.Model
}
