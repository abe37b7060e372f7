// Package store keeps the sessions' logs in JetStream.
//
// Each session is one literal subject of one stream, and every append states the
// sequence it expects that subject to end at. That check is the only lock that
// writers need: of two that race, one wins and the other gets [ErrConflict].
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

const (
	streamName = "PIPELINE_LOG"
	bodyBucket = "PIPELINE_BODIES"
	// bodyHeader names a record's large body.
	bodyHeader = "Pipeline-Body"

	// An append whose fate is unknown is tried appendAttempts times in all.
	appendAttempts = 8
	appendTimeout  = 10 * time.Second
	firstPause     = 2 * time.Millisecond

	errCodeWrongSequence jetstream.ErrorCode = 10071
	errCodeInFlight      jetstream.ErrorCode = 10164
)

// ErrConflict means that the subject has a record that the writer has not seen.
var ErrConflict = errors.New("the session's log has moved on")

// Config says how the log is kept.
type Config struct {
	// Replicas is the number of copies. Zero means one.
	Replicas int
	// Room, if set, is asked before each write whether that many bytes can be
	// stored. A JetStream server that runs out of disk stops answering writes
	// until it restarts, so it is better never asked.
	Room func(bytes int) error
}

func (c Config) room(bytes int) error {
	if c.Room == nil {
		return nil
	}
	return c.Room(bytes)
}

// Log holds every session's records. It is safe for concurrent use.
type Log struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	bodies jetstream.ObjectStore
	id     string
	room   func(bytes int) error
}

// Open creates the log, or opens the one that is there.
func Open(ctx context.Context, js jetstream.JetStream, cfg Config) (*Log, error) {
	// Direct gets stay off: on a replicated stream they can miss the caller's own write.
	stream, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:        streamName,
		Description: "Turnpipe's session logs",
		Subjects:    []string{events.AllSubjects},
		Storage:     jetstream.FileStorage,
		Replicas:    cfg.Replicas,
		AllowRollup: true,
	})
	if err != nil {
		return nil, fmt.Errorf("open the log: %w", err)
	}
	bodies, err := openBodies(ctx, js, cfg)
	if err != nil {
		return nil, fmt.Errorf("open the store of large bodies: %w", err)
	}
	id := stream.CachedInfo().Created.UTC().Format(time.RFC3339Nano)
	return &Log{js: js, stream: stream, bodies: bodies, id: id, room: cfg.room}, nil
}

// Writable returns why an append would fail now, or nil.
func (l *Log) Writable(ctx context.Context) error {
	if _, err := l.End(ctx); err != nil {
		return err
	}
	return l.room(1)
}

// ID tells this log from any other, and from a restored copy of itself.
func (l *Log) ID() string { return l.id }

// Append stores r after the subject's record at sequence after, which is 0 for a
// new subject, and returns r's sequence once it is durable. After an error other
// than [ErrConflict], r may or may not be stored.
func (l *Log) Append(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	if err := l.room(len(r.Data) + len(r.Body)); err != nil {
		return 0, err
	}
	return l.publish(ctx, r, after, nats.Header{})
}

// Replace is like [Log.Append], but r takes the place of all the subject's
// records and their large bodies. Unlike a purge, it leaves a sequence that a
// stale writer cannot match. It frees space, so it asks for room for 0 bytes.
func (l *Log) Replace(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	doomed, err := l.bodyNames(ctx, r.Subject)
	if err != nil {
		return 0, err
	}
	seq, err := l.publish(ctx, r, after, nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}})
	if err != nil {
		return 0, err
	}
	return seq, l.deleteBodies(ctx, doomed, bodyName(r))
}

func (l *Log) publish(ctx context.Context, r events.Record, after uint64, header nats.Header) (uint64, error) {
	if len(r.Body) > 0 {
		header.Set(bodyHeader, bodyName(r))
		if err := l.putBody(ctx, r); err != nil {
			return 0, fmt.Errorf("store a large body: %w", err)
		}
	}
	msg := &nats.Msg{Subject: r.Subject, Header: header, Data: r.Data}
	unsure := false // whether an earlier attempt may have been stored
	for attempt := 1; ; attempt++ {
		if err := l.room(0); err != nil {
			return 0, err
		}
		attemptCtx, cancel := context.WithTimeout(ctx, appendTimeout)
		ack, err := l.js.PublishMsg(attemptCtx, msg, jetstream.WithExpectLastSequencePerSubject(after))
		cancel()
		switch {
		case err == nil:
			return ack.Sequence, nil
		case hasCode(err, errCodeWrongSequence) && unsure:
			return l.find(ctx, r, after)
		case hasCode(err, errCodeWrongSequence):
			return 0, ErrConflict
		case errors.Is(err, context.DeadlineExceeded):
			unsure = true
		case !hasCode(err, errCodeInFlight):
			return 0, fmt.Errorf("append to the log: %w", err)
		}
		if attempt == appendAttempts || ctx.Err() != nil {
			return 0, fmt.Errorf("append to the log: %w", err)
		}
		time.Sleep(firstPause << attempt)
	}
}

// find tells a lost race from a lost acknowledgement.
func (l *Log) find(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	next, err := l.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(r.Subject))
	switch {
	case err == nil && bytes.Equal(next.Data, r.Data):
		return next.Sequence, nil
	case err == nil, errors.Is(err, jetstream.ErrMsgNotFound):
		return 0, ErrConflict
	}
	return 0, fmt.Errorf("check an append to the log: %w", err)
}

// SubjectEnd returns the sequence of the subject's last record, or 0. It sees
// every append that was acknowledged before the call.
func (l *Log) SubjectEnd(ctx context.Context, subject string) (uint64, error) {
	last, err := l.stream.GetLastMsgForSubject(ctx, subject)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("read the end of the log: %w", err)
	}
	return last.Sequence, nil
}

// End is [Log.SubjectEnd] over all subjects.
func (l *Log) End(ctx context.Context) (uint64, error) { return l.SubjectEnd(ctx, events.AllSubjects) }

func hasCode(err error, code jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiErr.ErrorCode == code
}
