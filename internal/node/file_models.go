package node

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/turnpipe/turnpipe/internal/turn"
)

// readModels reads the file's models, which inherit the general settings that they leave out.
func (c *Config) readModels(models *yaml.Node) error {
	c.Routes.Models = map[string]turn.Limits{}
	return eachMember(models, "models", strings.Clone, func(model, members *yaml.Node) error {
		var wanted modelRoute
		limits, own := c.Routes.Limits, pflag.NewFlagSet(model.Value, pflag.ContinueOnError)
		LimitFlags(own, &limits)
		own.StringVar(&wanted.backend, "backend", "", "")
		own.StringVar(&wanted.name, "name", "", "")
		own.Var(optionalChoice(&wanted.profile, profiles...), "profile", "")
		err := eachMember(members, fmt.Sprintf("the model %q", model.Value), foldKey, func(key, value *yaml.Node) error {
			return applySetting(own, key, value)
		})
		if err != nil {
			return err
		}
		if limits.Target, err = c.route(model.Value, wanted); err != nil {
			return fmt.Errorf("line %d: the model %q: %w", model.Line, model.Value, err)
		}
		c.Routes.Models[model.Value] = limits
		return nil
	})
}

// modelRoute is what the file says of a model's place.
type modelRoute struct{ backend, name, profile string }

func (c *Config) route(model string, wanted modelRoute) (turn.Target, error) {
	name := cmp.Or(wanted.backend, c.Routes.Limits.Target.Backend)
	backend, known := c.backend(name)
	prefix, isPattern := strings.CutSuffix(model, "*")
	switch {
	case strings.Contains(prefix, "*"):
		return turn.Target{}, errors.New("a pattern has one *, at its end")
	case !isPattern && strings.Contains(wanted.name, "*"):
		return turn.Target{}, errors.New("its name has a *, and it is no pattern")
	case !known:
		return turn.Target{}, fmt.Errorf("there is no backend %.64q under backends", name)
	case name == "" && c.hasNoDefault():
		return turn.Target{}, errors.New("it names no backend, and there is neither an upstream nor a default backend")
	case name == "" && c.Upstream.BaseURL == "" && wanted.profile != "":
		return turn.Target{}, errors.New("it has a profile, and neither a backend nor an upstream")
	}
	target, err := backend.target(name, wanted.profile)
	target.Name = wanted.name
	return target, err
}
