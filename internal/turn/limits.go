package turn

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/projections"
)

// Limits are one model's sizes, its place, and how its sessions are summarised. Tokens here are
// the model's own. Each plan logs them, so their JSON is part of the log format.
type Limits struct {
	Target Target `json:"target,omitzero"`
	Window int    `json:"window"`
	// Guessed says that neither the operator nor the model has given the window.
	Guessed bool `json:"-"`
	// MaxInput and MaxOutput, if set, cap a prompt and a reply.
	MaxInput  int `json:"maxInput,omitempty"`
	MaxOutput int `json:"maxOutput,omitempty"`
	// NeedsOutputCap says that the model has refused the cap that a request gets by default.
	NeedsOutputCap bool `json:"needsOutputCap,omitempty"`
	// Refused holds the fields that the model does not take.
	Refused wire.Refusals `json:"refused,omitempty"`
	// Reserve is kept free for the reply, though never more than a quarter of the window.
	Reserve   int       `json:"reserve"`
	Threshold Threshold `json:"threshold,omitzero"`
	// KeepRecent is the most that a compaction keeps word for word.
	KeepRecent int             `json:"keepRecent"`
	Pruning    Pruning         `json:"pruning,omitzero"`
	Summary    SummarySettings `json:"summary,omitzero"`
	// EngineTools says when the engine's tools are offered.
	EngineTools string `json:"engineTools,omitempty"`
	// MaxBytes bounds a request's body.
	MaxBytes int `json:"maxBytes"`
	// LikelyBytes, if set, is a smaller one that an earlier step guessed from a
	// refusal. A guess may cost old images, but never a refusal or a compaction.
	LikelyBytes int `json:"likelyBytes,omitempty"`
	// MaxWait bounds the time that one reply spends waiting out rate limits.
	MaxWait time.Duration `json:"maxWaitNanos,omitempty"`
}

// DefaultLimits hold for a model of which the operator has said nothing.
var DefaultLimits = Limits{Window: 128_000, Guessed: true, Reserve: 20_000, KeepRecent: 20_000, MaxBytes: 20 << 20}

// untriedWindow is as large as those of the largest models in common use.
const untriedWindow = 1_000_000

// For returns the limits for a request. An agent knows its model better than a guess does, so its
// prompt is tried as it is. A refusal then shows the real window.
func (l Limits) For(r Request) Limits {
	if isAgent := r.Found != nil || r.Identified || r.Chat.API != wire.Common(); isAgent && l.Guessed && l.Threshold.Percent == 0 {
		l.Window = untriedWindow
	}
	return l
}

// LimitsOf returns those that a plan has logged, and false for a plan of format 1.
func LimitsOf(s *projections.Session, plan *events.Planned) (l Limits, logged bool) {
	err := json.Unmarshal([]byte(literalValue(s, plan.Limits)), &l)
	return l, err == nil
}

// SummarySettings are the operator's choices for the built-in summariser.
type SummarySettings struct {
	// Model is empty for the turn's own. Fallbacks are tried in order when a summary fails.
	Model     string   `json:"model,omitempty"`
	Fallbacks []string `json:"fallbacks,omitempty"`
	Guidance  string   `json:"guidance,omitempty"`
}

// Threshold is the prompt size above which the host compacts. The zero value is
// the window less the reserve.
type Threshold struct {
	Off     bool    `json:"off,omitempty"`
	Tokens  int     `json:"tokens,omitempty"`
	Percent float64 `json:"percent,omitempty"`
}

// PromptLimit is the most that a prompt may have, given the client's output cap.
// A threshold above the usual limit raises it, or it could never be reached.
func (l Limits) PromptLimit(maxOutput int) int {
	limit := max(l.Window-min(l.Reserve, l.Window/4), min(l.threshold(), l.fullWindow()))
	return min(limit, l.Window-min(l.allowed(maxOutput), l.Window/2), l.InputWindow())
}

// InputWindow is the part of the window that the model lets a prompt have.
func (l Limits) InputWindow() int { return min(l.Window, cmp.Or(l.MaxInput, l.Window)) }

// fullWindow leaves the least room that a reply can do with.
func (l Limits) fullWindow() int { return min(l.Window-l.Window/32, l.InputWindow()) }

// threshold is 0 unless the user has set one.
func (l Limits) threshold() int {
	return max(l.Threshold.Tokens, int(float64(l.Window)*l.Threshold.Percent/100))
}

// Scale converts between the host's token counts and a model's.
//
// Above the last measured prompt it takes the reported size and adds an estimate
// of the rest. Below, it is proportional.
type Scale struct{ estimated, reported float64 }

// ScaleOf returns what the session has learned of the model.
func ScaleOf(s *projections.Session, model string) Scale {
	if s.Gauge.Model != model || s.Gauge.Reported == 0 {
		return Scale{1, 1}
	}
	return Scale{float64(s.Gauge.Estimated), float64(s.Gauge.Reported)}
}

// ForOtherText returns the scale for a prompt that is not the conversation's, such as a
// summary's. A model that counted less than the host did so for the markup of tool calls,
// which such a prompt lacks, so that saving does not carry over.
func (c Scale) ForOtherText() Scale {
	if c.reported < c.estimated {
		return Scale{1, 1}
	}
	return c
}

// maxScale bounds what a report can be taken to say about a tokenizer. Anything
// more is text that the provider added, such as search results.
const maxScale = 3

// slope is damped, because a small prompt is mostly the provider's own overhead.
func (c Scale) slope() float64 {
	const dampingTokens = 500
	return min(maxScale, max(1, (c.reported+dampingTokens)/(c.estimated+dampingTokens)))
}

// ToModel converts a count of the host's.
func (c Scale) ToModel(host int) int {
	if n := float64(host); n < c.estimated {
		return int(n * c.reported / c.estimated)
	}
	return int(c.reported + (float64(host)-c.estimated)*c.slope())
}

// ToHost converts a limit of the model's.
func (c Scale) ToHost(model int) int {
	host := c.estimated + (float64(model)-c.reported)/c.slope()
	if n := float64(model); n < c.reported {
		host = n * c.estimated / c.reported
	}
	return max(int(host), model/maxScale)
}

// budget shares out one prompt. Tokens here are the host's.
type budget struct {
	// total is the whole prompt's limit, and threshold the size to compact above.
	total, threshold int
	// fixed is the size of the system prompt and the tools.
	fixed int
	// turn is the most that the open turn may take.
	turn int
}

// minEngineTokens is offered to an engine even when there is no history.
const minEngineTokens = 256

// newBudget gives a large turn up to three quarters of the room, so that the
// history always has some.
func newBudget(l Limits, scale Scale, maxOutput, fixed, history, ceiling int) budget {
	// A long system prompt eats into the reserve before it crowds out the conversation.
	b := budget{fixed: fixed, total: max(scale.ToHost(l.PromptLimit(maxOutput)), min(fixed+l.Window/8, l.fullWindow()))}
	if ceiling > 0 {
		b.total = min(b.total, ceiling)
	}
	if b.threshold = b.total; l.threshold() > 0 {
		b.threshold = min(b.total, scale.ToHost(l.threshold()))
	}
	b.turn = b.room() - min(b.room()/4, history+minEngineTokens)
	return b
}

// room is what the history and the turn share.
func (b budget) room() int { return max(0, b.total-b.fixed) }

// working is what they share before the history is compacted.
func (b budget) working() int { return max(0, b.threshold-b.fixed) }

// steadyWorking is a working size that stays the last prompt's for as long as that is right enough. The exact one
// moves with each count that the model reports, and an engine that followed it would spoil the provider's cache.
func (b budget) steadyWorking(last *projections.Prompt) int {
	switch exact := b.working(); {
	case last == nil || exact > last.Plan.Working*9/8:
		return exact
	case exact < last.Plan.Working:
		return exact * 15 / 16 // so that the next few drops change nothing
	}
	return last.Plan.Working
}

// history is what a turn of that size leaves of the room.
func (b budget) history(turn int) int { return max(0, b.room()-turn) }

// target is the size that the history should be compacted above. It has a floor,
// so that what cannot be compacted does not cause a compaction at every step.
func (b budget) target(turn, pinned int) int {
	floor := min(b.threshold/4, b.room()/4, b.history(turn))
	return max(b.threshold-b.fixed-turn, pinned+floor)
}
