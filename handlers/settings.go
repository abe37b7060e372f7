package handlers

import (
	"time"

	"github.com/turnpipe/turnpipe/internal/turn"
)

// Settings are the operator's choices.
type Settings struct {
	// Limits holds for each model that Models does not list.
	Limits turn.Limits
	// Models is keyed by names, and by patterns that end in *.
	Models map[string]turn.Limits
	// OnlyListed refuses the models that Models does not list.
	OnlyListed bool
	// SummaryModel is empty for the turn's own model.
	SummaryModel    string
	SummaryGuidance string
	// SummaryFallbacks are tried in order when a summary fails.
	SummaryFallbacks []string

	// MaxWaiting bounds the requests that wait for one session.
	MaxWaiting int
	// CacheBytes bounds the memory of the sessions that no request is using.
	CacheBytes int
	// CallTimeout bounds most lifecycle calls. MaintainTimeout bounds bootstrap and
	// foreground maintenance, and CompactTimeout the summariser and background work.
	CallTimeout, MaintainTimeout, CompactTimeout time.Duration
	// LeaseTerm is how long a lease lasts unless its holder renews it.
	LeaseTerm time.Duration
	// TurnIdleTimeout is how long a tool loop waits for its results.
	TurnIdleTimeout time.Duration
	// MaxRetryWait bounds the time that one reply spends waiting out rate limits.
	MaxRetryWait time.Duration
	// Retention, if set, is how long an idle session is kept.
	Retention time.Duration
	// IdleFlush is how long a session's notes wait for a frame to ride on.
	IdleFlush time.Duration
}

// Reconfigure changes the settings for the work that starts from now on. CacheBytes
// stays as it was.
func (p *Pipeline) Reconfigure(s Settings) { p.current.Store(&s) }

// Settings returns the settings in force.
func (p *Pipeline) Settings() Settings { return *p.settings() }

func (p *Pipeline) settings() *Settings { return p.current.Load() }
