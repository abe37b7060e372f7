package store

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// The reserve is reservePieces messages, among the pieces of large bodies.
	reserveSubject = piecePrefix + "reserve"
	reservePieces  = 16

	errCodeAccountFull jetstream.ErrorCode = 10002
	errCodeServerFull  jetstream.ErrorCode = 10023
)

// Reserve holds space on a server that others manage. One that is full refuses even a tombstone,
// but not a purge. So a deletion that is refused purges some of the reserve, and other writes
// are refused until that has been put back. The shards of a log share one. Nil holds nothing.
type Reserve struct {
	js    jetstream.JetStream
	bytes int

	mu    sync.Mutex
	whole atomic.Bool
}

// NewReserve returns a reserve of that size, which the first [Reserve.Refill] makes.
func NewReserve(js jetstream.JetStream, bytes int) *Reserve { return &Reserve{js: js, bytes: bytes} }

func (r *Reserve) count(ctx context.Context) (jetstream.Stream, uint64, error) {
	stream, err := r.js.Stream(ctx, "OBJ_"+bodyBucket)
	if err != nil {
		return nil, 0, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(reserveSubject))
	if err != nil {
		return nil, 0, err
	}
	return stream, info.State.Subjects[reserveSubject], nil
}

// Refill returns an error if the server has no room for the whole reserve. Any other trouble is
// for the write that follows to meet, or to wait out.
func (r *Reserve) Refill(ctx context.Context) error {
	if r == nil || r.whole.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout) // the wait for the lock counts
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whole.Load() {
		return nil
	}
	stream, held, err := r.count(ctx)
	// A server may judge a write by what it held before. So it takes two more pieces to show that one has room beside the reserve.
	for ; err == nil && held < reservePieces+2; held++ {
		_, err = r.js.Publish(ctx, reserveSubject, make([]byte, r.bytes/reservePieces))
	}
	if isFull(err) {
		return fmt.Errorf("NATS is full, and what is left is kept for deletions: %w", err)
	}
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(reserveSubject), jetstream.WithPurgeKeep(reservePieces))
	}
	r.whole.Store(err == nil)
	return nil
}

// lend gives up half of what is held, since another user may take that. It reports whether there was any.
func (r *Reserve) lend(ctx context.Context) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.whole.Store(false)
	stream, held, err := r.count(ctx)
	return err == nil && held > 0 && stream.Purge(ctx, jetstream.WithPurgeSubject(reserveSubject), jetstream.WithPurgeKeep(held/2)) == nil
}

// borrowing repeats a deletion's write that finds the server full, for as long as the reserve lasts.
func (r *Reserve) borrowing(ctx context.Context, write func() error) error {
	err := write()
	for r != nil && isFreeing(ctx) && isFull(err) && r.lend(ctx) {
		err = write()
	}
	return err
}

func isFull(err error) bool {
	return hasCode(err, errCodeAccountFull) || hasCode(err, errCodeServerFull)
}
