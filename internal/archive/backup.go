package archive

import (
	"context"
	"io"
	"math"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

// Backup writes all that was acknowledged before the call, and whatever that depends on.
// A session that is deleted meanwhile may leave frames in it, before its tombstone.
func (d Deployment) Backup(ctx context.Context, out io.Writer) error {
	deletedAt, err := d.unfinishedDeletions(ctx)
	if err != nil {
		return err
	}
	w := newWriter(out)
	ends, err := d.read(ctx, func(_, _ uint64) {}, func(_ int, r events.Record) error {
		if store.IsNote(r) || r.Seq < deletedAt[r.Subject] {
			return nil
		}
		return w.item(kindRecord, []byte(r.Subject), r.Data, r.Body)
	})
	for i := 0; err == nil && i < len(ends); i++ {
		err = d.Shards[i].markDamaged(ctx, w, ends[i])
	}
	if err != nil {
		return err
	}
	control, _, err := d.Control.Last(ctx)
	if err != nil {
		return err
	}
	if err := w.item(kindControl, control); err != nil {
		return err
	}
	return w.finish()
}

// unfinishedDeletions returns the tombstones whose sessions' records the log may still have.
func (d Deployment) unfinishedDeletions(ctx context.Context) (deletions, error) {
	found := deletions{}
	if _, _, err := d.ends(ctx); err != nil { // the projections wait for a restore
		return nil, err
	}
	for _, sh := range d.Shards {
		if err := sh.catchUp(ctx); err != nil {
			return nil, err
		}
		// A full disk or a damaged file must not prevent a backup, and a restore passes over those records too.
		_ = sh.Views.FlushDeletions()
		tombstones, _ := sh.Views.Unfinished(math.MaxInt)
		for _, t := range tombstones {
			found.add(t.Subject, t.Seq)
		}
	}
	return found, nil
}

// markDamaged ends each session that is known to be damaged with a record that is no
// frame. One that had lost its last frames would otherwise be restored as whole.
func (sh Shard) markDamaged(ctx context.Context, w writer, end uint64) error {
	if err := sh.catchUp(ctx); err != nil {
		return err
	}
	return sh.Views.EachHead(func(head projections.Head) error {
		if head.Damage == "" || head.TooNew || head.Seq > end {
			return nil
		}
		return w.item(kindRecord, []byte(head.Subject), []byte("{}"), nil)
	})
}
