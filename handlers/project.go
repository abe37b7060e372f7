package handlers

import (
	"bytes"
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
	settled := false
	p.every(followRetry, "follow the log", func() error {
		if !settled {
			if err := p.settleEnd(sh); err != nil {
				return err
			}
			settled = true
		}
		return sh.Log.Follow(p.ctx, sh.Views.Applied(), func(r events.Record) error {
			if store.IsNote(r) {
				return p.outlastRestore(sh, r.Seq)
			}
			p.forgetIfDeleted(sh, r)
			err := sh.Views.Apply(r)
			if projections.IsStopped(err) {
				p.cfg.Logger.Error("a session is stopped", "subject", r.Subject, "error", err)
				return nil
			}
			return err
		})
	})
}

// forgetIfDeleted comes before a record is applied, while the session's id is still known.
func (p *Pipeline) forgetIfDeleted(sh Shard, r events.Record) {
	if mark := []byte(`"type":"session.deleted"`); !bytes.Contains(r.Data, mark) && !bytes.Contains(r.Body, mark) {
		return
	}
	frame, err := r.Decode()
	if head, _ := sh.Views.Head(r.Subject); err == nil && frame.IsTombstone() && head.Exists() {
		p.cfg.Engines.ForgetHere(p.ctx, head.ID)
	}
}

// settleEnd deals with projections that were ahead of the log at the start, which would
// pass over the sequences that it gives out again.
func (p *Pipeline) settleEnd(sh Shard) error {
	end, ahead := sh.Views.Ahead()
	if !ahead {
		return nil
	}
	state, err := sh.Log.State(p.ctx)
	switch {
	case err != nil:
		return err
	case state.Replicas > 1: // the leader may just have been behind, so nothing is proved lost
		return sh.Views.Reset()
	case end == 0: // which is also what JetStream says when the last record is unreadable
		end = state.Last
	}
	return sh.Views.Rewind(end)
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
