package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

// FinishReplace removes what the tombstone at seq should have taken with it. A crash can come
// between the steps of [Log.Replace], and between JetStream's storing a rollup and acting on it.
func (l *Log) FinishReplace(ctx context.Context, subject string, seq uint64) error {
	first, err := l.next(ctx, subject, 0)
	tombstone := first
	if err == nil && first.Sequence < seq {
		tombstone, err = l.next(ctx, subject, seq-1)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && tombstone.Sequence != seq {
		return nil // a later tombstone has replaced it
	}
	if err != nil {
		return fmt.Errorf("read the log: %w", err)
	}
	// A log that has lost its end gives sequences out again.
	record, err := l.withBody(ctx, stored{events.Record{Data: tombstone.Data}, tombstone.Header})
	if err != nil || !isTombstone(record) {
		return err
	}
	if first.Sequence < seq {
		if err := l.removable(); err != nil {
			return err
		}
		if l.cfg.Erase {
			if err := l.eraseWhile(ctx, l.stream, subject, before(seq)); err != nil {
				return err
			}
		}
		if err := l.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(seq)); err != nil {
			return fmt.Errorf("remove a deleted session's records: %w", err)
		}
	}
	if err := l.deleteBodiesBefore(ctx, tombstone); err != nil || !l.cfg.Erase {
		return err
	}
	return l.eraseStrayPieces(ctx, tombstone)
}

// deleteBodiesBefore spares any that a record names, since two streams' clocks may differ.
func (l *Log) deleteBodiesBefore(ctx context.Context, tombstone *jetstream.RawStreamMsg) error {
	bodies, err := l.catalogue.of(ctx, tombstone.Subject)
	bodies = slices.DeleteFunc(bodies, func(b listedBody) bool { return !b.deleted && b.stored.After(tombstone.Time) })
	for msg := tombstone; err == nil && slices.ContainsFunc(bodies, func(b listedBody) bool { return !b.deleted }); {
		bodies = slices.DeleteFunc(bodies, func(b listedBody) bool { return b.name == msg.Header.Get(bodyHeader) })
		msg, err = l.next(ctx, tombstone.Subject, msg.Sequence)
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	return l.deleteBodies(ctx, bodies, "")
}
