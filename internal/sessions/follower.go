package sessions

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/work"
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

// FollowedLog is what a follower needs of a [store.Log].
type FollowedLog interface {
	FollowLazily(ctx context.Context, after uint64, apply func(events.Record, store.Body) error) error
	State(context.Context) (store.StreamState, error)
	Note(context.Context) (store.Note, error)
}

// Follower keeps one shard's projections up to date with its stream.
type Follower struct {
	Log   FollowedLog
	Views *projections.DB
	// Rebuild makes the projections again from the log.
	Rebuild func(context.Context) error
	// Deleted is told the id of each session that is deleted, by any host.
	Deleted func(ctx context.Context, sessionID string)
	// Replaced, if set, is told of each tombstone, even of a session that the projections never had. It must not wait.
	Replaced func(subject string, seq uint64)
	// Applied, if set, is told the subject of each record that the projections have taken. It must not wait.
	Applied func(subject string)
	Logger  *slog.Logger
}

// Run applies the log to the projections, this process's own writes included, until ctx ends.
func (f Follower) Run(ctx context.Context) {
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { f.repair(ctx) })
	beside.Go(func() { every(ctx, f.Logger, flushEvery, "save the projections", f.Views.Flush) })
	settled := false
	every(ctx, f.Logger, followRetry, "follow the log", func() error {
		if !settled {
			if err := f.settleEnd(ctx); err != nil {
				return err
			}
			settled = true
		}
		return f.follow(ctx)
	})
}

func (f Follower) apply(ctx context.Context, r events.Record) error {
	f.forgetIfDeleted(ctx, r)
	err := f.Views.Apply(r)
	if f.Applied != nil {
		f.Applied(r.Subject)
	}
	if projections.IsStopped(err) {
		f.Logger.Error("a session is stopped", "subject", r.Subject, "error", err)
		return nil
	}
	return err
}

// forgetIfDeleted comes before a record is applied, while the session's id is still known.
func (f Follower) forgetIfDeleted(ctx context.Context, r events.Record) {
	if mark := []byte(`"type":"session.deleted"`); !bytes.Contains(r.Data, mark) && !bytes.Contains(r.Body, mark) {
		return
	}
	if frame, err := r.Decode(); err != nil || !frame.IsTombstone() {
		return
	}
	if f.Replaced != nil {
		f.Replaced(r.Subject, r.Seq)
	}
	if head, _ := f.Views.Head(r.Subject); head.Exists() && head.Seq < r.Seq {
		f.Deleted(ctx, head.ID)
	}
}

// settleEnd deals with projections that were ahead of the log at the start, which would
// pass over the sequences that it gives out again.
func (f Follower) settleEnd(ctx context.Context) error {
	end, ahead := f.Views.Ahead()
	if !ahead {
		return nil
	}
	state, err := f.Log.State(ctx)
	switch {
	case err != nil:
		return err
	case state.Replicas > 1: // the leader may just have been behind, so nothing is proved lost
		return f.Views.Reset()
	case end == 0: // which is also what JetStream says when the last record is unreadable
		end = state.Last
	}
	return f.Views.Rewind(end)
}

// outlastRestore holds the projections at a note until no restore is under way. Half
// a session would be served as whole, and the sweeper would end its steps.
func (f Follower) outlastRestore(ctx context.Context, seq uint64) error {
	for range work.Every(ctx, restorePoll) {
		note, err := f.Log.Note(ctx)
		if err != nil {
			return err
		}
		if !note.Restoring {
			f.Views.Skip(seq)
			return nil
		}
	}
	return ctx.Err()
}

// repair rebuilds the projections whenever their file turns out to be damaged.
func (f Follower) repair(ctx context.Context) {
	every(ctx, f.Logger, repairEvery, "rebuild the projections", func() error {
		if !f.Views.Broken() {
			return nil
		}
		f.Logger.Warn("rebuilding the projections, whose file is damaged", "folder", f.Views.Dir())
		return f.Rebuild(ctx)
	})
}
