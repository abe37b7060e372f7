package store

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/work"
)

const (
	// followBufferBytes bounds what is read ahead of the caller.
	followBufferBytes = 8 << 20
	followExpiry      = 2 * time.Second

	// When the consumer has been silent for idlePoll, the leader is asked for the next
	// record, and while that finds some, again after busyPoll.
	idlePoll = 250 * time.Millisecond
	busyPoll = 2 * time.Millisecond
)

// stored is a record without its large body.
type stored struct {
	events.Record
	header nats.Header
}

// Follow calls apply for each record after sequence after, in order, and then
// for each new one. It returns the first error, which is the context's once that
// ends.
func (l *Log) Follow(ctx context.Context, after uint64, apply func(events.Record) error) error {
	return l.FollowLazily(ctx, after, func(r events.Record, body Body) (err error) {
		if body != nil {
			if r.Body, err = body.Read(ctx); err != nil {
				return err
			}
		}
		return apply(r)
	})
}

// FollowLazily is [Log.Follow] that leaves a record's large body unread. Body is nil if it has none.
//
// Records come from a consumer. In a cluster that lives on one node, and takes many
// seconds to replace when that dies, so meanwhile they are read one by one.
func (l *Log) FollowLazily(ctx context.Context, after uint64, apply func(events.Record, Body) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var position atomic.Uint64
	position.Store(after)
	feed := make(chan stored)
	go func() {
		for ctx.Err() == nil {
			if err := l.consume(ctx, position.Load(), feed); err != nil && ctx.Err() == nil {
				l.noteNoConsumer(err)
			}
			_ = work.Sleep(ctx, idlePoll) // the loop sees why it ended
		}
	}()

	for poll, lastFound := time.NewTimer(idlePoll), (time.Time{}); ; {
		var next stored
		wait := idlePoll
		select {
		case next = <-feed:
		case <-poll.C:
			if next = l.poll(ctx, position.Load()); next.Seq != 0 {
				wait, lastFound = 0, time.Now()
			} else if time.Since(lastFound) < idlePoll {
				wait = busyPoll
			}
		case <-ctx.Done():
			return fmt.Errorf("follow the log: %w", ctx.Err())
		}
		if next.Seq > position.Load() {
			if err := apply(next.Record, l.bodyOf(next)); err != nil {
				return err
			}
			position.Store(next.Seq)
		}
		poll.Reset(wait)
	}
}

// noteNoConsumer logs an error once, however long it lasts.
func (l *Log) noteNoConsumer(err error) {
	err = fmt.Errorf("no consumer can be made for the stream %s, so it is read one record at a time: %w", l.name, err)
	if earlier := l.noConsumer.Swap(&err); earlier == nil || (*earlier).Error() != err.Error() {
		cmp.Or(l.cfg.Logger, slog.Default()).Warn("following the log slowly", "error", err)
	}
}

// ConsumerError returns why [Log.Follow] has no consumer, or nil.
func (l *Log) ConsumerError() error {
	if err := l.noConsumer.Load(); err != nil {
		return *err
	}
	return nil
}

// consume feeds records for as long as one consumer lasts, and returns an error if it could make
// none. Its caller starts it again, and polls meanwhile.
func (l *Log) consume(ctx context.Context, after uint64, feed chan<- stored) error {
	creating, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	consumer, err := l.js.OrderedConsumer(creating, l.name, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, InactiveThreshold: time.Minute, MaxResetAttempts: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(followBufferBytes), jetstream.PullExpiry(followExpiry), jetstream.PullHeartbeat(followExpiry/2))
	if err != nil {
		return err
	}
	defer messages.Stop()
	l.noConsumer.Store(nil)
	relay(ctx, messages, feed)
	return nil
}

// relay ends at any error. Consumers go with their nodes, and the next one shows whether there is more to it.
func relay(ctx context.Context, messages jetstream.MessagesContext, feed chan<- stored) {
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return
		}
		meta, err := msg.Metadata()
		if err != nil {
			return
		}
		select {
		case feed <- stored{events.Record{Subject: msg.Subject(), Seq: meta.Sequence.Stream, Data: unpack(msg.Data())}, msg.Headers()}:
		case <-ctx.Done():
			return
		}
	}
}

// poll returns the record after that sequence, or one with no sequence if it cannot.
func (l *Log) poll(ctx context.Context, after uint64) stored {
	ctx, cancel := context.WithTimeout(ctx, idlePoll*2)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(events.AllSubjects))
	if err != nil {
		return stored{}
	}
	return stored{events.Record{Subject: msg.Subject, Seq: msg.Sequence, Data: unpack(msg.Data)}, msg.Header}
}

func (l *Log) bodyOf(s stored) Body {
	if name := s.header.Get(bodyHeader); name != "" {
		return storedBody{l, name}
	}
	return nil
}

func (l *Log) withBody(ctx context.Context, s stored) (record events.Record, err error) {
	if name := s.header.Get(bodyHeader); name != "" {
		s.Body, err = l.body(ctx, name)
	}
	return s.Record, err
}
