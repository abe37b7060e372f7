package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

// Replace is like [Log.Append], but r takes the place of all the subject's
// records and their large bodies. Unlike a purge, it leaves a sequence that a
// stale writer cannot match. It frees space, so it is [Freeing].
// It works on a subject that has corrupt records, given its [Log.SubjectEnd].
func (l *Log) Replace(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	ctx = Freeing(ctx)
	if err := l.cfg.room(ctx, 0); err != nil {
		return 0, err
	}
	if l.cfg.Erase {
		return l.publishOver(ctx, r, after, nats.Header{})
	}
	if err := l.removable(); err != nil {
		return 0, err
	}
	replaced, err := l.catalogue.of(ctx, r.Subject)
	if err != nil {
		return 0, err
	}
	seq, err := l.publishOver(ctx, r, after, nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}})
	if err != nil {
		return 0, err
	}
	// A rollup removes all but one of the subject's records, and passes over any that is
	// corrupt. It then removes r to make up the number.
	lost, err := l.Lost(ctx, r.Subject, seq)
	if lost {
		if seq, err = l.publishOver(ctx, r, 0, nats.Header{}); err == nil {
			err = l.noteSpent(ctx)
		}
	}
	if err != nil {
		return 0, err
	}
	return seq, l.deleteBodies(ctx, replaced, bodyName(r))
}

func (l *Log) removable() error {
	if l.cfg.Removable == nil {
		return nil
	}
	return l.cfg.Removable(l.name)
}

// publishOver also publishes after a corrupt last record. JetStream tells readers that
// its subject is empty, and yet expects its sequence from writers.
func (l *Log) publishOver(ctx context.Context, r events.Record, after uint64, header nats.Header) (uint64, error) {
	seq, err := l.publish(ctx, r, after, header)
	if c, ok := errors.AsType[conflict](err); ok && after == 0 && c.end != 0 {
		var readable uint64
		if readable, err = l.SubjectEnd(ctx, r.Subject); err != nil {
			return 0, err
		}
		if readable != 0 {
			return 0, ErrConflict
		}
		return l.publish(ctx, r, c.end, header)
	}
	return seq, err
}

// noteSpent accounts for a sequence that no frame's number stands for.
func (l *Log) noteSpent(ctx context.Context) error {
	const attempts = 8
	err := ErrConflict
	for i := 0; i < attempts && errors.Is(err, ErrConflict); i++ {
		var note Note
		if note, err = l.Note(ctx); err == nil {
			note.Offset++
			_, err = l.SetNote(ctx, note)
		}
	}
	if errors.Is(err, ErrConflict) {
		return nil // the record is stored, and all that follows is a gap for verify to report
	}
	return err
}

// conflict is [ErrConflict] with the sequence at which the subject ends, if JetStream said.
type conflict struct{ end uint64 }

func conflictOf(err error) (c conflict) {
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok {
		_, _ = fmt.Sscanf(apiErr.Description, "wrong last sequence: %d", &c.end)
	}
	return c
}

func (conflict) Error() string { return ErrConflict.Error() }
func (conflict) Unwrap() error { return ErrConflict }
