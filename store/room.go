package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// failureTerm is how long a failed append counts at least, unless one like it succeeds.
	failureTerm = 5 * time.Second

	errCodeTooLarge jetstream.ErrorCode = 10054
)

type freeingKey struct{}

// Freeing marks the writes under ctx as those of a deletion, which [Config.RoomToFree] admits.
func Freeing(ctx context.Context) context.Context { return context.WithValue(ctx, freeingKey{}, true) }

func (c Config) room(ctx context.Context, bytes int) error {
	ask := c.Room
	if ctx.Value(freeingKey{}) != nil {
		ask = c.RoomToFree
	}
	if ask == nil {
		return nil
	}
	return ask(bytes)
}

// metFullDisk reports whether the server itself ran out of disk. The room is asked again before
// the next attempt, and either refuses it or waits for a server that writes.
func metFullDisk(err error) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && strings.Contains(apiErr.Description, "no space left")
}

// failedAppend is an append that the server refused or did not answer.
type failedAppend struct {
	err   error
	bytes int
	at    time.Time
}

// noteAppend passes over what one writer has brought on itself, such as a lost race.
func (l *Log) noteAppend(ctx context.Context, bytes int, err error) {
	_, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case err == nil:
		// A smaller write says nothing of one that was refused: it may be the record of that failure.
		if failed := l.failed.Load(); failed != nil && (isTransient(failed.err) || bytes >= failed.bytes) {
			l.failed.CompareAndSwap(failed, nil)
		}
	case ctx.Err() != nil, hasCode(err, errCodeWrongSequence), hasCode(err, errCodeTooLarge):
	case refused, isTransient(err):
		l.failed.Store(&failedAppend{err, bytes, time.Now()})
	}
}

// Writable returns why appends are failing, or nil. A gateway that says so is sent no more turns,
// so it has to find out by a write of its own when that has ended.
func (l *Log) Writable(ctx context.Context) error {
	failed := l.failed.Load()
	switch {
	case failed == nil:
		return nil
	case time.Since(failed.at) < failureTerm:
		return failed.err
	}
	stream, err := l.js.Stream(ctx, l.name)
	if err != nil {
		return err
	}
	if info := stream.CachedInfo(); info.Config.MaxBytes > 0 && int64(info.State.Bytes)+int64(failed.bytes) > info.Config.MaxBytes {
		return fmt.Errorf("the stream %s has reached its max_bytes: %w", l.name, failed.err)
	}
	if err := l.Try(ctx); err != nil {
		return err
	}
	l.failed.CompareAndSwap(failed, nil)
	return nil
}
