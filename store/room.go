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

func isFreeing(ctx context.Context) bool { return ctx.Value(freeingKey{}) != nil }

func (c Config) room(ctx context.Context, bytes int) error {
	ask := c.Room
	if isFreeing(ctx) {
		ask = c.RoomToFree
	}
	if ask != nil {
		if err := ask(bytes); err != nil {
			return err
		}
	}
	if isFreeing(ctx) {
		return nil
	}
	return c.Reserve.Refill(ctx)
}

// Quota returns the stream's max_bytes and how much of that is left. It returns zeros if the
// stream had none when it was opened.
func (l *Log) Quota(ctx context.Context) (limit, left int64, _ error) {
	if l.stream.CachedInfo().Config.MaxBytes <= 0 {
		return 0, 0, nil
	}
	return l.quota(ctx)
}

func (l *Log) quota(ctx context.Context) (limit, left int64, _ error) {
	stream, err := l.js.Stream(ctx, l.name)
	if err != nil {
		return 0, 0, err
	}
	info := stream.CachedInfo()
	return info.Config.MaxBytes, info.Config.MaxBytes - int64(info.State.Bytes), nil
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
	if err := l.cfg.Reserve.Refill(ctx); err != nil {
		return err
	}
	failed := l.failed.Load()
	switch {
	case failed == nil:
		return nil
	case time.Since(failed.at) < failureTerm:
		return failed.err
	}
	limit, left, err := l.quota(ctx)
	if err != nil {
		return err
	}
	if limit > 0 && int64(failed.bytes) > left {
		return fmt.Errorf("the stream %s has reached its max_bytes: %w", l.name, failed.err)
	}
	if err := l.Try(ctx); err != nil {
		return err
	}
	l.failed.CompareAndSwap(failed, nil)
	return nil
}
