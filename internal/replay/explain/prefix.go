package explain

import (
	"fmt"
	"slices"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Prefix says whether a turn's prompt begins with the one before, as a provider's cache needs.
type Prefix struct {
	// Since is the id of that prompt.
	Since string `json:"since"`
	// Break is nil if the prompt only adds to it.
	Break *Break `json:"break,omitempty"`
}

// Break is the first difference between two prompts, in the order in which a model reads them.
type Break struct {
	// Part is model, tools, addition, system or message.
	Part string `json:"part"`
	// Message and Entry are as in [projections.Prefix].
	Message int               `json:"message,omitempty"`
	Entry   string            `json:"entry,omitempty"`
	Cause   projections.Cause `json:"cause"`
	// Why is all of that in words.
	Why string `json:"why"`
}

var causeWordings = map[projections.Cause]string{
	projections.ByClient:           "the client",
	projections.ByClientCompaction: "the client's own compaction",
	projections.ByCompaction:       "a compaction",
	projections.ByEngine:           "the engine",
	projections.ByGateway:          "the gateway",
}

// PrefixOf returns nil for a session's first prompt, and for one that is no turn's.
func PrefixOf(s *projections.Session, p *projections.Prompt) *Prefix {
	if p.Prefix.Since == 0 || p.Purpose != "" {
		return nil
	}
	before := s.PromptNumbered(p.Prefix.Since)
	return &Prefix{Since: before.ID, Break: firstBreak(s, before.Plan, p)}
}

func firstBreak(s *projections.Session, before *events.Planned, p *projections.Prompt) *Break {
	at := func(part, name string, cause projections.Cause) *Break {
		return &Break{Part: part, Cause: cause, Why: causeWordings[cause] + " changed " + name}
	}
	switch now := p.Plan; {
	case now.Model != before.Model:
		return at("model", "the model", projections.ByClient)
	case isRerouted(s, before, now):
		return at("model", "the model's backend", projections.ByGateway)
	case now.Tools != before.Tools && toolsOf(s, now) != toolsOf(s, before):
		return at("tools", "the tools", projections.ByClient)
	case now.EngineTools != before.EngineTools:
		return at("tools", "the tools", projections.ByEngine)
	case now.Addition != before.Addition:
		return at("addition", "its addition to the system prompt", projections.ByEngine)
	case now.System != before.System && !slices.Equal(systemOf(s, now), systemOf(s, before)):
		return at("system", "the system prompt", projections.ByClient)
	case p.Prefix.Message == 0:
		return nil
	}
	found := at("message", fmt.Sprint("message ", p.Prefix.Message), p.Prefix.Cause)
	found.Message, found.Entry = p.Prefix.Message, p.Prefix.Entry
	return found
}

func isRerouted(s *projections.Session, before, now *events.Planned) bool {
	if before.Limits == now.Limits {
		return false
	}
	was, loggedThen := turn.LimitsOf(s, before)
	is, loggedNow := turn.LimitsOf(s, now)
	return loggedThen && loggedNow && (was.Target.Backend != is.Target.Backend || was.Target.Name != is.Target.Name)
}

func valueOf(s *projections.Session, hash string) engine.JSON {
	if literal := s.Literal(hash); literal != nil && !wire.IsBlank(literal.Value) {
		return literal.Value
	}
	return ""
}

func toolsOf(s *projections.Session, plan *events.Planned) engine.JSON {
	return wire.WithoutMarkers(valueOf(s, plan.Tools))
}

// systemOf returns only the texts, since a client turns a string into a block to put a marker on it.
func systemOf(s *projections.Session, plan *events.Planned) []string {
	api, err := wire.APINamed(plan.API)
	if err != nil { // a later release's
		return []string{plan.System}
	}
	return api.SystemTexts(valueOf(s, plan.System))
}
