package store

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

// followBufferBytes bounds what is read ahead of the caller.
const followBufferBytes = 8 << 20

// Follow calls apply for each record after sequence after, in order, and then
// for each new one. It returns the first error, which is the context's once that
// ends.
func (l *Log) Follow(ctx context.Context, after uint64, apply func(events.Record) error) error {
	consumer, err := l.js.OrderedConsumer(ctx, streamName, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:   after + 1,
	})
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(followBufferBytes))
	if err != nil {
		return fmt.Errorf("follow the log: %w", err)
	}
	defer messages.Stop()
	for {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return fmt.Errorf("follow the log: %w", err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return fmt.Errorf("follow the log: %w", err)
		}
		record := events.Record{Subject: msg.Subject(), Seq: meta.Sequence.Stream, Data: msg.Data()}
		if name := msg.Headers().Get(bodyHeader); name != "" {
			if record.Body, err = l.body(ctx, name); err != nil {
				return err
			}
		}
		if err := apply(record); err != nil {
			return err
		}
	}
}
