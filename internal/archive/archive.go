package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// maxRounds bounds the attempts to catch the log at a consistent point.
const maxRounds = 2000

var (
	// ErrBadBackup marks a file that is not a whole backup that this release can read.
	ErrBadBackup = errors.New("the backup cannot be used")
	// ErrRefused marks work that the deployment is in no state for.
	ErrRefused = errors.New("refused")

	errRestoring = fmt.Errorf("%w: a restore is under way, or was interrupted and has to be run again with the same file", ErrRefused)
)

// Shard is one stream of the log, with this gateway's projections of it.
type Shard struct {
	Log   *store.Log
	Views *projections.DB
}

// Deployment is everything that is stored.
type Deployment struct {
	Shards  []Shard
	Control *store.Control
	Disk    Disk
}

// Progress is told how much of the work is done. The total may grow.
type Progress func(done, total uint64)

// ends returns each stream's last sequence, and their sum.
func (d Deployment) ends(ctx context.Context) (ends []uint64, sum uint64, err error) {
	for _, sh := range d.Shards {
		end, err := sh.end(ctx)
		if err != nil {
			return nil, 0, err
		}
		ends, sum = append(ends, end), sum+end
	}
	return ends, sum, nil
}

// end returns the last sequence that was given out, up to which no restore is unfinished.
func (sh Shard) end(ctx context.Context) (uint64, error) {
	state, err := sh.Log.State(ctx)
	if err != nil {
		return 0, err
	}
	note, err := sh.Log.Note(ctx)
	if err == nil && note.Restoring {
		err = errRestoring
	}
	return state.Last, err
}

// read visits a consistent cut of the log, and returns where that ends in each stream.
//
// Streams cannot be read at one instant, and a deletion takes records from under the
// reader. But whatever a record depends on was written before it, and a tombstone
// before the gap that it leaves, so both are within the next round of reading. The
// rounds end with one that has no gap and no record that depends on another log.
func (d Deployment) read(ctx context.Context, progress Progress, visit func(shard int, r events.Record) error) ([]uint64, error) {
	reached := make([]uint64, len(d.Shards))
	for round := range maxRounds {
		ends, total, err := d.ends(ctx)
		if err != nil {
			return nil, err
		}
		settled, done := round > 0, uint64(0)
		for i, sh := range d.Shards {
			unseen := ends[i] - min(reached[i], ends[i])
			err := sh.Log.Scan(ctx, reached[i], ends[i], func(r events.Record) error {
				unseen, settled = unseen-1, settled && standsAlone(r)
				progress(done+r.Seq, total)
				return visit(i, r)
			})
			if err != nil {
				return nil, err
			}
			settled, done, reached[i] = settled && unseen == 0, done+ends[i], max(reached[i], ends[i])
		}
		if settled {
			return reached, nil
		}
	}
	return nil, fmt.Errorf("%w: sessions are being forked or deleted without a pause: try again later", ErrRefused)
}

// standsAlone is false of a record that needs one in another session's log, or that
// has lost its large body to a deletion.
func standsAlone(r events.Record) bool {
	frame, err := r.Decode()
	for _, e := range frame.Events {
		switch d := e.Data.(type) {
		case *events.Deleted, *events.SubagentPrepared, *events.SubagentStarted:
			return false
		case *events.Created:
			if d.Origin != nil {
				return false
			}
		}
	}
	return err == nil
}

// project applies a record. A session's damage stays in its head.
func project(db *projections.DB, r events.Record) error {
	if store.IsNote(r) {
		db.Skip(r.Seq)
		return nil
	}
	if err := db.Apply(r); !projections.IsStopped(err) {
		return err
	}
	return nil
}

// Rebuild makes this gateway's projections again from the log, and returns how many
// sequences that covered.
func (d Deployment) Rebuild(ctx context.Context, progress Progress) (done uint64, err error) {
	_, total, err := d.ends(ctx)
	for i := 0; err == nil && i < len(d.Shards); i++ {
		err = d.Shards[i].Rebuild(ctx, func(seq uint64) { progress(done+seq, max(total, done+seq)) })
		done += d.Shards[i].Views.Applied()
	}
	return done, err
}

// Rebuild makes the shard's projections again, and tells reached of each sequence.
func (sh Shard) Rebuild(ctx context.Context, reached func(seq uint64)) error {
	return sh.Views.Rebuild(sh.fill(ctx, reached))
}

// fill returns what brings new projections up to the log's end.
func (sh Shard) fill(ctx context.Context, reached func(seq uint64)) func(*projections.DB) error {
	return func(fresh *projections.DB) error {
		end, err := sh.end(ctx)
		if err == nil {
			err = sh.Log.Scan(ctx, fresh.Applied(), end, func(r events.Record) error {
				reached(r.Seq)
				return project(fresh, r)
			})
		}
		if err == nil {
			fresh.Skip(end)
		}
		return err
	}
}
