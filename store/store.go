package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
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

	errCodeOverlap jetstream.ErrorCode = 10065
)

// ErrConflict means that the subject has a record that the writer has not seen.
var ErrConflict = errors.New("the session's log has moved on")

// ErrShards means that the log exists with another number of shards.
var ErrShards = errors.New("the log was created with another number of shards")

// Config says how the log is kept.
type Config struct {
	// Replicas is the number of copies. Zero means one.
	Replicas int
	// Room, if set, is asked before each write whether that many bytes can be
	// stored. A JetStream server that runs out of disk stops answering writes
	// until it restarts, so it is better never asked.
	Room func(bytes int) error
	// RoomToFree takes the place of Room for the writes of a deletion: see [Freeing].
	RoomToFree func(bytes int) error
	// Reserve, if set, lets deletions through on a server that others can fill.
	Reserve *Reserve
	// Available, if set, is asked before each request, so that one which cannot succeed
	// fails at once.
	Available func() error
	// Removable, if set, is asked before records are removed from the named stream.
	Removable func(stream string) error
	// Erase has JetStream overwrite what a deletion removes, for a server whose files are out of
	// reach. [Log.Replace] then removes nothing, and leaves that to [Log.FinishReplace].
	Erase bool
	// The log is split over Shards streams, if that is above 1, and Shard is this one's index.
	Shard, Shards int
	// Logger, if set, takes the place of the default one.
	Logger *slog.Logger
}

// Log holds the records of one shard's sessions. It is safe for concurrent use.
type Log struct {
	js        jetstream.JetStream
	stream    jetstream.Stream
	bodies    jetstream.ObjectStore
	catalogue *catalogue
	id        string
	name      string
	cfg       Config
	// failed is the latest append if that failed, and noConsumer why [Log.Follow] has to poll.
	failed     atomic.Pointer[failedAppend]
	noConsumer atomic.Pointer[error]
}

// Open creates the log, or opens the one that is there.
func Open(ctx context.Context, js jetstream.JetStream, cfg Config) (*Log, error) {
	// Direct gets stay off: on a replicated stream they can miss the caller's own write.
	name, subjects := cfg.layout()
	stream, err := openStream(ctx, js, jetstream.StreamConfig{
		Name:        name,
		Description: "Turnpipe's session logs",
		Subjects:    subjects,
		Storage:     jetstream.FileStorage,
		Replicas:    cfg.Replicas,
		AllowRollup: true,
	})
	if hasCode(err, errCodeOverlap) {
		return nil, ErrShards
	}
	if err != nil {
		return nil, fmt.Errorf("open the log: %w", err)
	}
	bodies, catalogue, err := openBodies(ctx, js, cfg)
	if err != nil {
		return nil, fmt.Errorf("open the store of large bodies: %w", err)
	}
	id := stream.CachedInfo().Created.UTC().Format(time.RFC3339Nano)
	return &Log{js: js, stream: stream, bodies: bodies, catalogue: catalogue, id: id, name: name, cfg: cfg}, nil
}

// ID tells this log from any other, and from a restored copy of itself.
func (l *Log) ID() string { return l.id }

// Append stores r after the subject's record at sequence after, which is 0 for a
// new subject, and returns r's sequence once it is durable. After an error, r may or
// may not be stored. That holds even for [ErrConflict], which can come from a deposed leader.
func (l *Log) Append(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	r = pack(r)
	if err := l.cfg.room(ctx, len(r.Data)+len(r.Body)); err != nil {
		return 0, err
	}
	seq, err := l.publish(ctx, r, after, nats.Header{})
	if errors.Is(err, ErrConflict) && len(r.Body) > 0 {
		l.dropUnusedBody(ctx, r, after)
	}
	return seq, err
}

func (l *Log) publish(ctx context.Context, r events.Record, after uint64, header nats.Header) (seq uint64, err error) {
	err = l.cfg.Reserve.borrowing(ctx, func() (err error) {
		seq, err = l.send(ctx, r, after, header)
		return err
	})
	l.noteAppend(ctx, len(r.Data), err)
	return seq, err
}

func (l *Log) send(ctx context.Context, r events.Record, after uint64, header nats.Header) (uint64, error) {
	if len(r.Body) > 0 {
		header.Set(bodyHeader, bodyName(r))
		if err := l.putBody(ctx, r); err != nil {
			return 0, fmt.Errorf("store a large body: %w", err)
		}
	}
	msg := &nats.Msg{Subject: r.Subject, Header: header, Data: r.Data}
	unsure := false // whether an earlier attempt may have been stored
	attempts := 0
	ack, err := retry(ctx, l.cfg, func(ctx context.Context) (*jetstream.PubAck, error) {
		if attempts++; attempts > 1 { // the disk may be why the last one failed
			if err := l.cfg.room(ctx, 0); err != nil {
				return nil, err
			}
		}
		ack, err := l.js.PublishMsg(ctx, msg, jetstream.WithExpectLastSequencePerSubject(after), jetstream.WithRetryAttempts(0))
		unsure = unsure || errors.Is(err, context.DeadlineExceeded) || metFullDisk(err)
		return ack, err
	})
	switch {
	case hasCode(err, errCodeWrongSequence) && unsure:
		return l.find(ctx, r, after)
	case hasCode(err, errCodeWrongSequence):
		return 0, conflictOf(err)
	case err != nil:
		return 0, fmt.Errorf("append to the log: %w", err)
	}
	return ack.Sequence, nil
}

// next returns the first record after that sequence among the subjects that match.
func (l *Log) next(ctx context.Context, subjects string, after uint64) (*jetstream.RawStreamMsg, error) {
	return retry(ctx, l.cfg, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subjects))
	})
}

// find tells a lost race from a lost acknowledgement.
func (l *Log) find(ctx context.Context, r events.Record, after uint64) (uint64, error) {
	next, err := l.next(ctx, r.Subject, after)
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
	last, err := lastOf(ctx, l.cfg, l.stream, subject)
	if err != nil {
		return 0, fmt.Errorf("read the end of the log: %w", err)
	}
	return last.Sequence, nil
}

// Lost reports whether the subject's record at seq is gone with none after it: the
// stream has reached that sequence, and yet the subject ends before it. It looks a few
// times, since a leader that has been deposed can go on answering for a moment.
func (l *Log) Lost(ctx context.Context, subject string, seq uint64) (bool, error) {
	const looks = 3
	for look := range looks {
		time.Sleep(time.Duration(look) * maxPause / 2)
		if state, err := l.State(ctx); err != nil || state.Last < seq {
			return false, err
		}
		if end, err := l.SubjectEnd(ctx, subject); err != nil || end >= seq {
			return false, err
		}
	}
	return true, nil
}

// lastOf returns an empty message if the subject has none.
func lastOf(ctx context.Context, cfg Config, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	last, err := retry(ctx, cfg, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, subject)
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return &jetstream.RawStreamMsg{}, nil
	}
	return last, err
}

// End is [Log.SubjectEnd] over all subjects.
func (l *Log) End(ctx context.Context) (uint64, error) { return l.SubjectEnd(ctx, events.AllSubjects) }
