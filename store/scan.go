package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

const (
	// A scan of up to shortScan sequences is quicker without a consumer.
	shortScan = 256
	// A scan fails when no record has come for scanStall.
	scanStall = 30 * time.Second
)

var errScanned = errors.New("the scan has reached its end")

// Scan calls visit for each record after sequence after and up to through, in order.
// A record that a tombstone replaces meanwhile may be left out, or lack its large body.
func (l *Log) Scan(ctx context.Context, after, through uint64, visit func(events.Record) error) error {
	if through > after+shortScan {
		var err error
		if after, err = l.scanLong(ctx, after, through, visit); err != nil {
			return err
		}
	}
	for after < through {
		msg, err := l.next(ctx, events.AllSubjects, after)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence > through {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read the log: %w", err)
		}
		r, err := l.withBody(ctx, stored{events.Record{Subject: msg.Subject, Seq: msg.Sequence, Data: unpack(msg.Data)}, msg.Header})
		if err == nil {
			err = visit(r)
		}
		if after = r.Seq; err != nil {
			return err
		}
	}
	return nil
}

// scanLong returns how far it has read. It stops at a record that is known to be there,
// since a follower would wait for ever for one that is lost.
func (l *Log) scanLong(ctx context.Context, after, through uint64, visit func(events.Record) error) (uint64, error) {
	end, err := l.End(ctx)
	if through = min(through, end); err != nil || through <= after {
		return after, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(scanStall, func() { cancel(fmt.Errorf("read the log: no record came for %v", scanStall)) })
	defer stall.Stop()
	err = l.Follow(ctx, after, func(r events.Record) error {
		stall.Stop()
		if r.Seq <= through {
			if err := visit(r); err != nil {
				return err
			}
		}
		if stall.Reset(scanStall); r.Seq >= through {
			return errScanned
		}
		return nil
	})
	switch {
	case errors.Is(err, errScanned):
		return through, nil
	case ctx.Err() != nil:
		return after, context.Cause(ctx)
	}
	return after, err
}
