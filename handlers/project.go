package handlers

import (
	"errors"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

const (
	// flushEvery trades the number of bbolt transactions against how much of the
	// log is read again after a crash.
	flushEvery  = 250 * time.Millisecond
	followRetry = time.Second
	restorePoll = 100 * time.Millisecond
	repairEvery = time.Second
)

// project applies the log to the projections, this process's own writes included.
func (p *Pipeline) project(sh Shard) {
	p.background.Go(func() { p.repair(sh) })
	p.every(followRetry, "follow the log", func() error {
		if err := p.noticeLostEnd(sh); err != nil {
			return err
		}
		return sh.Log.Follow(p.ctx, sh.Views.Applied(), func(r events.Record) error {
			if store.IsNote(r) {
				return p.outlastRestore(sh, r.Seq)
			}
			err := sh.Views.Apply(r)
			if errors.Is(err, projections.ErrDamaged) {
				p.cfg.Logger.Error("a session is stopped", "subject", r.Subject, "error", err)
				return nil
			}
			return err
		})
	})
}

// noticeLostEnd keeps the follower from passing over sequences that are given out again.
func (p *Pipeline) noticeLostEnd(sh Shard) error {
	applied := sh.Views.Applied()
	if end, err := sh.Log.End(p.ctx); err != nil || end >= applied {
		return err
	}
	state, err := sh.Log.State(p.ctx)
	if err != nil || state.Last >= applied {
		return err
	}
	return sh.Views.Rewind(state.Last)
}

// outlastRestore holds the projections at a note until no restore is under way. Half
// a session would be served as whole, and the sweeper would end its steps.
func (p *Pipeline) outlastRestore(sh Shard, seq uint64) error {
	for ticks := time.Tick(restorePoll); ; {
		note, err := sh.Log.Note(p.ctx)
		if err != nil {
			return err
		}
		if !note.Restoring {
			sh.Views.Skip(seq)
			return nil
		}
		select {
		case <-ticks:
		case <-p.ctx.Done():
			return p.ctx.Err()
		}
	}
}

// repair rebuilds the projections whenever their file turns out to be damaged.
func (p *Pipeline) repair(sh Shard) {
	p.every(repairEvery, "rebuild the projections", func() error {
		if !sh.Views.Broken() {
			return nil
		}
		p.cfg.Logger.Warn("rebuilding the projections, whose file is damaged", "folder", sh.Views.Dir())
		return archive.Shard(sh).Rebuild(p.ctx, func(uint64) {})
	})
}

func (p *Pipeline) flush(sh Shard) { p.every(flushEvery, "save the projections", sh.Views.Flush) }
