package backend

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
)

// Routes say where each model is served, and within which limits.
type Routes struct {
	// Limits holds for each model that Models does not list.
	Limits turn.Limits
	// Models is keyed by names, and by patterns that end in *.
	Models map[string]turn.Limits
	// OnlyListed refuses the models that Models does not list.
	OnlyListed bool
	// NoDiscovery keeps the servers from being asked for their limits.
	NoDiscovery bool
	// Summary and MaxRetryWait hold for every model.
	Summary      turn.SummarySettings
	MaxRetryWait time.Duration
}

// Model returns a model's limits, and whether Models lists it: by its name, or else by
// the longest pattern that it matches. What the pattern's * matched replaces a * in the
// target's name.
func (s *Routes) Model(name string) (limits turn.Limits, listed bool) {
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

// route is like [Routes.Model], but refuses a model that no backend serves.
func (s *Routes) route(model string) (turn.Limits, error) {
	limits, listed := s.Model(model)
	if listed || !s.OnlyListed {
		return limits, nil
	}
	return limits, turn.Refuse(turn.CodeNoModel, "model", "there is no model %.80q. The models are: %s",
		model, cmp.Or(strings.Join(slices.Sorted(maps.Keys(s.Models)), ", "), "none"))
}
