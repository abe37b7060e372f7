package archive

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// restoreWriters is how many sessions are written at once. A cluster commits them together.
const restoreWriters = 16

// Restored is the outcome of a restore.
type Restored struct {
	Summary
	// Skipped holds the subjects that were left out, because the deployment had a record of
	// its own there: a tombstone, or a session that a client began during the restore.
	Skipped []string `json:"skipped,omitempty"`
}

// tombstone is a subject's last in a backup. What comes before it is not restored.
type tombstone struct{ place, version uint64 }

type restoration struct {
	Deployment
	summary    Summary
	tombstones map[string]tombstone

	mu      sync.Mutex
	skipped map[string]bool
}

// Restore loads a backup into a deployment that has no sessions, or finishes loading it.
// It keeps a copy beside the projections meanwhile, and writes nothing to the log until
// all of that has been checked. No gateway sees a session before all are there.
func (d Deployment) Restore(ctx context.Context, in io.Reader, progress Progress) (Restored, error) {
	spool, err := os.CreateTemp(d.Shards[0].Views.Dir(), "scratch-*")
	if err != nil {
		return Restored{}, err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	job := &restoration{Deployment: d, tombstones: map[string]tombstone{}, skipped: map[string]bool{}}
	var control []byte
	job.summary, control, err = scan(io.TeeReader(in, spool), func(place uint64, r events.Record) error {
		if frame, err := r.Decode(); err == nil && frame.IsTombstone() {
			job.tombstones[r.Subject] = tombstone{place, frame.Version}
		}
		return nil
	})
	if err != nil {
		return Restored{}, err
	}
	notes, loaded, err := job.begin(ctx)
	if err == nil && !loaded {
		if _, err = spool.Seek(0, io.SeekStart); err == nil {
			err = job.load(ctx, spool, progress)
		}
		if err == nil {
			err = job.setControl(ctx, control)
		}
	}
	if err == nil {
		err = job.finish(ctx, notes)
	}
	return Restored{job.summary, slices.Sorted(maps.Keys(job.skipped))}, err
}

// begin marks every stream as being restored. Loaded says that an earlier run got as far
// as taking a mark off again, after which the sessions may have moved on.
func (job *restoration) begin(ctx context.Context) (notes []store.Note, loaded bool, err error) {
	resumed := false
	for _, sh := range job.Shards {
		note, err := sh.Log.Note(ctx)
		if err != nil {
			return nil, false, err
		}
		if note.Backup != "" && note.Backup != job.summary.Hash {
			return nil, false, fmt.Errorf("%w: the backup with the hash %s has been restored here, in whole or in part: use that file, or a new deployment", ErrRefused, note.Backup)
		}
		notes, resumed, loaded = append(notes, note), resumed || note.Restoring, loaded || note.Backup != "" && !note.Restoring
	}
	if loaded && !resumed {
		return nil, false, fmt.Errorf("%w: this backup has been restored here already", ErrRefused)
	}
	if !resumed {
		err = job.checkEmpty(ctx)
	}
	for i := 0; err == nil && i < len(notes); i++ {
		if notes[i].Backup == "" {
			notes[i].Backup, notes[i].Restoring = job.summary.Hash, true
			notes[i], err = job.Shards[i].Log.SetNote(ctx, notes[i])
		}
	}
	return notes, loaded, err
}

func (d Deployment) checkEmpty(ctx context.Context) error {
	for _, sh := range d.Shards {
		err := sh.catchUp(ctx)
		if err == nil {
			err = sh.Views.EachHead(func(head projections.Head) error {
				if head.Exists() {
					return fmt.Errorf("%w: the deployment has sessions, such as %q: restore into one that has none", ErrRefused, head.Key)
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (sh Shard) catchUp(ctx context.Context) error {
	end, err := sh.Log.End(ctx)
	if err != nil {
		return err
	}
	return sh.Views.Await(ctx, end)
}

// load gives each subject to one writer, which keeps its records in order.
func (job *restoration) load(ctx context.Context, in io.Reader, progress Progress) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var writers sync.WaitGroup
	var queues [restoreWriters]chan func() error
	for i := range queues {
		queues[i] = make(chan func() error, 4)
		writers.Go(func() {
			for write := range queues[i] {
				if err := write(); err != nil {
					cancel(err) // so that the writes after this one fail too
				}
			}
		})
	}
	seed := maphash.MakeSeed()
	_, _, err := scan(in, func(place uint64, r events.Record) error {
		if progress(place, job.summary.Records); place >= job.tombstones[r.Subject].place {
			queues[maphash.String(seed, r.Subject)%restoreWriters] <- func() error { return job.write(ctx, place, r) }
		}
		return context.Cause(ctx)
	})
	for _, queue := range queues {
		close(queue)
	}
	if writers.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

func (job *restoration) write(ctx context.Context, place uint64, r events.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := job.Shards[store.ShardOf(r.Subject, len(job.Shards))].Log.Restore(ctx, r, place)
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	job.mu.Lock()
	defer job.mu.Unlock()
	job.skipped[r.Subject] = true
	return nil
}

func (job *restoration) setControl(ctx context.Context, control []byte) error {
	if len(control) == 0 {
		return nil
	}
	_, seq, err := job.Control.Last(ctx)
	if err == nil {
		_, err = job.Control.Append(ctx, control, seq)
	}
	return err
}

// finish takes the marks off, and notes the frames that tombstones stand for and that
// these streams never held.
func (job *restoration) finish(ctx context.Context, notes []store.Note) error {
	for subject, t := range job.tombstones {
		if !job.skipped[subject] {
			notes[store.ShardOf(subject, len(notes))].Offset -= int64(t.version) - 1
		}
	}
	for i, note := range notes {
		if !note.Restoring {
			continue
		}
		note.Restoring = false
		if _, err := job.Shards[i].Log.SetNote(ctx, note); err != nil {
			return err
		}
	}
	for _, sh := range job.Shards {
		if err := sh.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}
