package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// trialSubject is that of the pieces of a large body which no session has.
	trialSubject = "$O." + bodyBucket + ".C.trial"
	// trialBytes holds a tombstone, so a store that is nearly full can still be freed.
	trialBytes = 4 << 10
)

// ErrDiscards means that someone has given a stream a limit which it keeps by dropping records.
var ErrDiscards = errors.New("it has a limit by which it drops old records")

// ErrNoErase means that someone has forbidden a stream to erase messages.
var ErrNoErase = errors.New("it has deny_delete set, so no deleted session could be erased from it")

// Streams names all the streams of a log with this many shards.
func Streams(shards int) []string {
	names := []string{controlStream, "OBJ_" + bodyBucket}
	for shard := range shards {
		name, _ := Config{Shard: shard, Shards: shards}.layout()
		names = append(names, name)
	}
	return names
}

// Try finds out whether a server that others manage will keep the log. It stores a message and
// removes it, since only a write meets all the limits of an account and of its servers.
func (l *Log) Try(ctx context.Context) error {
	bodies, err := l.js.Stream(ctx, "OBJ_"+bodyBucket)
	if err != nil {
		return fmt.Errorf("open the store of large bodies: %w", err)
	}
	for _, stream := range []jetstream.Stream{l.stream, bodies} {
		cfg := stream.CachedInfo().Config
		hasSizeLimit := cfg.MaxBytes > 0 || cfg.MaxMsgs > 0
		if cfg.MaxAge > 0 || cfg.MaxMsgsPerSubject > 0 || hasSizeLimit && cfg.Discard == jetstream.DiscardOld {
			return fmt.Errorf("the stream %s: %w", cfg.Name, ErrDiscards)
		}
		if cfg.DenyDelete {
			return fmt.Errorf("the stream %s: %w", cfg.Name, ErrNoErase)
		}
	}
	// A server may judge a write by what it held before, so it takes a second to show that the first had room.
	err = l.cfg.Reserve.borrowing(ctx, func() (err error) {
		if _, err = l.js.Publish(ctx, trialSubject, make([]byte, trialBytes)); err == nil {
			_, err = l.js.Publish(ctx, trialSubject, nil)
		}
		return err
	})
	if err = errors.Join(err, bodies.Purge(ctx, jetstream.WithPurgeSubject(trialSubject))); err != nil {
		return fmt.Errorf("try a write: %w", err)
	}
	return nil
}
