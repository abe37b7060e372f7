package archive

import (
	"context"
	"errors"
)

// FinishDeletions completes in the log each deletion that the projections have seen, since its
// gateway may have died right after the tombstone. It calls also for each batch of them.
func (sh Shard) FinishDeletions(ctx context.Context, also func() error) error {
	const batch = 256
	for {
		tombstones, err := sh.Views.Unfinished(batch)
		if err != nil || len(tombstones) == 0 {
			return err
		}
		for _, t := range tombstones {
			if err := sh.Log.FinishReplace(ctx, t.Subject, t.Seq); err != nil {
				return err
			}
		}
		if err := errors.Join(also(), sh.Views.Finish(tombstones)); err != nil {
			return err
		}
	}
}

// EraseViews clears what deletions have left in the projections' file, and then shrinks it if it
// is mostly empty. That takes a copy of the rest, so room is asked first.
func (sh Shard) EraseViews(ctx context.Context, room func(bytes int64) bool) error {
	if err := errors.Join(sh.Views.FlushDeletions(), sh.Views.Erase(ctx)); err != nil {
		return err
	}
	if used, sparse := sh.Views.Sparse(); !sparse || !room(used) {
		return nil
	}
	return sh.Views.Shrink(ctx, sh.fill(ctx, func(uint64) {}))
}
