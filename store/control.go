package store

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	controlStream  = "PIPELINE_CONTROL"
	controlSubject = "pipeline.control"
	// controlHistory is how many of the latest changes are kept.
	controlHistory = 1000
)

// Control is the log of what all gateways share apart from sessions. Each record is
// a change together with the whole state after it, so the last one is all that a
// reader needs, and old ones can go.
type Control struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	cfg    Config
}

// OpenControl creates the control log, or opens the one that is there.
func OpenControl(ctx context.Context, js jetstream.JetStream, cfg Config) (*Control, error) {
	stream, err := openStream(ctx, js, jetstream.StreamConfig{
		Name:        controlStream,
		Description: "Turnpipe's plugins and slots",
		Subjects:    []string{controlSubject},
		Storage:     jetstream.FileStorage,
		Replicas:    cfg.Replicas,
		MaxMsgs:     controlHistory,
	})
	if err != nil {
		return nil, fmt.Errorf("open the control log: %w", err)
	}
	return &Control{js: js, stream: stream, cfg: cfg}, nil
}

// Last returns the latest record and its sequence, which is 0 if there is none.
func (c *Control) Last(ctx context.Context) (record []byte, seq uint64, err error) {
	last, err := lastOf(ctx, c.cfg, c.stream, controlSubject)
	if err != nil {
		return nil, 0, fmt.Errorf("read the control log: %w", err)
	}
	return last.Data, last.Sequence, nil
}

// Append stores a record after the one at sequence after, or returns [ErrConflict].
func (c *Control) Append(ctx context.Context, record []byte, after uint64) (uint64, error) {
	if err := c.cfg.room(ctx, len(record)); err != nil {
		return 0, err
	}
	ack, err := c.js.Publish(ctx, controlSubject, record, jetstream.WithExpectLastSequencePerSubject(after))
	switch {
	case hasCode(err, errCodeWrongSequence), hasCode(err, errCodeInFlight):
		return 0, ErrConflict
	case err != nil:
		return 0, fmt.Errorf("append to the control log: %w", err)
	}
	return ack.Sequence, nil
}
