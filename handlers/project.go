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
func (p *Pipeline) project(sh Shard) {
	p.every(followRetry, "follow the log", func() error {
		return sh.Log.Follow(p.ctx, sh.Views.Applied(), func(r events.Record) error {
			err := sh.Views.Apply(r)
			if errors.Is(err, projections.ErrDamaged) {
				p.cfg.Logger.Error("a session is stopped", "subject", r.Subject, "error", err)
				return nil
			}
			return err
		})
	})
}

func (p *Pipeline) flush(sh Shard) { p.every(flushEvery, "save the projections", sh.Views.Flush) }
