package handlers

import (
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
)

const (
	// flushEvery trades the number of bbolt transactions against how much of the
	// log is read again after a crash.
	flushEvery  = 250 * time.Millisecond
	followRetry = time.Second
)

// project applies the log to the projections, this process's own writes included.
func (p *Pipeline) project() {
	p.every(followRetry, "follow the log", func() error {
		return p.cfg.Log.Follow(p.ctx, p.cfg.Views.Applied(), func(r events.Record) error {
			err := p.cfg.Views.Apply(r)
			if errors.Is(err, projections.ErrDamaged) {
				p.cfg.Logger.Error("a session is stopped", "subject", r.Subject, "error", err)
				return nil
			}
			return err
		})
	})
}

func (p *Pipeline) flush() { p.every(flushEvery, "save the projections", p.cfg.Views.Flush) }
