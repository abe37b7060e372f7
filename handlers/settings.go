package handlers

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/turnpipe/turnpipe/internal/turn"
)

// Settings are the operator's choices.
type Settings struct {
	// Limits holds for each model that Models does not list.
	Limits turn.Limits
	Models map[string]turn.Limits
	// SummaryModel is empty for the turn's own model.
	SummaryModel    string
	SummaryGuidance string

	// MaxWaiting bounds the requests that wait for one session.
	MaxWaiting int
	// CacheBytes bounds the memory of the sessions that no request is using.
	CacheBytes int
	// CallTimeout bounds a lifecycle call, and CompactTimeout the summariser.
	CallTimeout, CompactTimeout time.Duration
	// TurnIdleTimeout is how long a tool loop waits for its results.
	TurnIdleTimeout time.Duration
	// IdleFlush is how long a session's notes wait for a frame to ride on.
	IdleFlush time.Duration
}

// limits returns a model's configured limits, lowered to what it has been seen to take.
func (p *Pipeline) limits(model string) turn.Limits {
	limits, listed := p.cfg.Settings.Models[model]
	if !listed {
		limits = p.cfg.Settings.Limits
	}
	learned, _ := p.learned.models.Get(model)
	limits.Window, limits.MaxBytes = lowest(limits.Window, learned.window), lowest(limits.MaxBytes, learned.bytes)
	return limits
}

const maxLearnedModels = 1024

// learnedLimits holds what providers' refusals have shown, until the process ends.
type learnedLimits struct {
	models *lru.Cache[string, learnedLimit]
}

// A learnedLimit has 0 for what is unknown.
type learnedLimit struct{ window, bytes int }

func newLearnedLimits() *learnedLimits {
	models, _ := lru.New[string, learnedLimit](maxLearnedModels) // fails only for a size below 1
	return &learnedLimits{models}
}

// learn may lose a race with itself, which costs one more refusal.
func (p *Pipeline) learn(model string, window, bytes int) {
	old, _ := p.learned.models.Get(model)
	if learned := (learnedLimit{lowest(old.window, window), lowest(old.bytes, bytes)}); learned != old {
		p.learned.models.Add(model, learned)
		p.cfg.Logger.Warn("the model takes less than is configured", "model", model, "window", learned.window, "bytes", learned.bytes)
	}
}

// lowest takes 0 for no limit.
func lowest(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
