package projections

import (
	"context"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// position is how far the projections have got in the log. A session's records are applied in
// order, but those of a session with a large frame are held back, and other sessions' pass them.
type position struct {
	// Every record up to seen has been applied or is held.
	seen uint64
	// held has the sequences of each subject's held records, in order.
	held map[string][]uint64
	// furthest is the highest sequence that was ever seen. After a crash that is above seen if
	// records were held, and some of those in between are in the file already.
	furthest uint64
}

func storedPosition(tx *bolt.Tx) position {
	checkpoint := number(tx, checkpointKey)
	return position{seen: checkpoint, furthest: max(checkpoint, number(tx, furthestKey))}
}

// applied returns the sequence up to which no record is missing.
func (p *position) applied() uint64 {
	applied := p.seen
	for _, held := range p.held {
		applied = min(applied, held[0]-1)
	}
	return applied
}

// appliedOf is like applied, for one subject's records.
func (p *position) appliedOf(subject string) uint64 {
	if held := p.held[subject]; len(held) > 0 {
		return held[0] - 1
	}
	return p.seen
}

func (p *position) hold(subject string, seq uint64) {
	if p.held == nil {
		p.held = map[string][]uint64{}
	}
	p.held[subject] = append(p.held[subject], seq)
}

// release ends the hold on a subject's records up to seq.
func (p *position) release(subject string, seq uint64) {
	if rest := slices.DeleteFunc(p.held[subject], func(held uint64) bool { return held <= seq }); len(rest) > 0 {
		p.held[subject] = rest
	} else {
		delete(p.held, subject)
	}
}

func (db *DB) position() position {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return position{seen: db.at.seen, furthest: db.at.furthest}
}

// Applied returns the sequence up to which every record has been applied.
func (db *DB) Applied() uint64 {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.at.applied()
}

// AppliedOf returns the sequence up to which every record of the subject has been applied.
func (db *DB) AppliedOf(subject string) uint64 {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.at.appliedOf(subject)
}

// Hold takes the place of [DB.Apply] for the log's next record, which is to be applied later.
// Until then the subject's further records must be held too.
func (db *DB) Hold(subject string, seq uint64) {
	db.applyMu.RLock()
	defer db.applyMu.RUnlock()
	db.mu.Lock()
	defer db.mu.Unlock()
	if seq > db.at.seen {
		db.at.hold(subject, seq)
		db.advance(seq)
	}
}

// Skip counts the log's next record as applied. It is no session's.
func (db *DB) Skip(seq uint64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if seq > db.at.seen {
		db.advance(seq)
	}
}

// advance moves the checkpoint. The caller holds mu.
func (db *DB) advance(seq uint64) {
	db.at.seen, db.at.furthest = max(db.at.seen, seq), max(db.at.furthest, seq)
	db.open.seq, db.open.furthest = db.at.applied(), db.at.furthest
	db.open.records++
	close(db.advanced)
	db.advanced = make(chan struct{})
}

// Advanced returns a channel that is closed when the next record has been applied or held.
func (db *DB) Advanced() <-chan struct{} {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.advanced
}

// Await returns once every record up to seq has been applied.
func (db *DB) Await(ctx context.Context, seq uint64) error { return db.await(ctx, seq, db.Applied) }

// AwaitOf returns once the subject's records up to seq have been applied.
func (db *DB) AwaitOf(ctx context.Context, subject string, seq uint64) error {
	return db.await(ctx, seq, func() uint64 { return db.AppliedOf(subject) })
}

// AwaitUnheld returns once every record up to seq has been applied or is held.
func (db *DB) AwaitUnheld(ctx context.Context, seq uint64) error {
	return db.await(ctx, seq, func() uint64 { return db.position().seen })
}

func (db *DB) await(ctx context.Context, seq uint64, reached func() uint64) error {
	for {
		advanced, at := db.Advanced(), reached()
		if at >= seq {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("the projections are at record %d of %d: %w", at, seq, context.Cause(ctx))
		}
	}
}
