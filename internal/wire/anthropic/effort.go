package anthropic

import (
	"regexp"

	"github.com/turnpipe/turnpipe/internal/wire"
)

// These match a model's name as JSON, with any date or version that a cloud adds to it.
var (
	thinksIfAsked   = regexp.MustCompile(`claude-(3|(opus|sonnet|haiku)-4)`)
	canStopThinking = regexp.MustCompile(`claude-((opus|sonnet)-5(-\d{8}|-v\d|[^-.\d])|haiku-5[-.]5)`)
	thinksLater     = regexp.MustCompile(`claude-sonnet-5[-.]5`)
	isClaude        = regexp.MustCompile(`claude-`)
)

// withoutEffort turns the effort "none" into the least thinking that the model allows. Newer ones
// think unless they are told not to, and the newest refuse to be told.
func withoutEffort(p *wire.Prompt, c *wire.Carrier) {
	if p.Fields.Get("reasoning_effort") != `"none"` || !wire.IsBlank(p.Fields.Get("thinking")) {
		return
	}
	switch model := string(p.Fields.Get("model")); {
	case thinksIfAsked.MatchString(model):
	case thinksLater.MatchString(model):
		p.Fields = p.Fields.With("thinking", `{"type":"between_tools"}`)
	case canStopThinking.MatchString(model), !isClaude.MatchString(model):
		p.Fields = p.Fields.With("thinking", `{"type":"disabled"}`)
	default:
		p.Fields = p.Fields.With("reasoning_effort", `"low"`)
		c.Lose("reasoning_effort")
	}
}
