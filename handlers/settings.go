package handlers

import (
	"time"
)

// Settings are the operator's choices.
type Settings struct {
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
	// Retention, if set, is how long an idle session is kept.
	Retention time.Duration
	// IdleFlush is how long a session's notes wait for a frame to ride on.
	IdleFlush time.Duration
}

// Reconfigure changes the settings for the work that starts from now on. CacheBytes
// stays as it was.
func (p *Pipeline) Reconfigure(s Settings) { p.current.Store(&s) }

func (p *Pipeline) settings() *Settings { return p.current.Load() }
