package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/compress"
)

const (
	// A large body is a row of pieces under one subject, and then a description under another.
	piecePrefix  = "$O." + bodyBucket + ".C."
	objectPrefix = "$O." + bodyBucket + ".M."

	abandonedPrefix = "abandoned/"

	// unpackedSize is in the metadata of a body, except in format 1, so that a reader can make room for it first.
	unpackedSize = "bytes"

	// A reading of a body is begun again if it is slower than this many bytes a second.
	slowestRead = 1 << 20
)

// openBodies makes the object store's stream itself, because the client would
// allow direct gets. A replica that lagged would then report a body as missing,
// and its session would be taken for damaged.
func openBodies(ctx context.Context, js jetstream.JetStream, cfg Config) (jetstream.ObjectStore, *catalogue, error) {
	stream, err := openStream(ctx, js, jetstream.StreamConfig{
		Name:        "OBJ_" + bodyBucket,
		Description: "Turnpipe's frames that are too large for a message",
		Subjects:    []string{piecePrefix + ">", objectPrefix + ">"},
		Storage:     jetstream.FileStorage,
		Replicas:    cfg.Replicas,
		Discard:     jetstream.DiscardNew,
		AllowRollup: true,
	})
	if err != nil {
		return nil, nil, err
	}
	bodies, err := js.ObjectStore(ctx, bodyBucket)
	return bodies, &catalogue{stream: stream, cfg: cfg, bodies: map[string]map[string]listedBody{}}, err
}

// bodyInfo waits for an election. The bodies have their own, which can end later than the log's.
func (l *Log) bodyInfo(ctx context.Context, name string, opts ...jetstream.GetObjectInfoOpt) (*jetstream.ObjectInfo, error) {
	return retry(ctx, l.cfg, func(ctx context.Context) (*jetstream.ObjectInfo, error) {
		return l.bodies.GetInfo(ctx, name, opts...)
	})
}

// putBody leaves a body that is there already. To put it again would purge the
// chunks that a follower may be reading.
func (l *Log) putBody(ctx context.Context, r events.Record) error {
	_, err := l.bodyInfo(ctx, bodyName(r))
	if !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	meta := jetstream.ObjectMeta{Name: bodyName(r), Metadata: map[string]string{unpackedSize: strconv.Itoa(compress.Size(r.Body))}}
	if l.cfg.Erase {
		return l.putErasably(ctx, r.Subject, meta, r.Body)
	}
	object, err := l.bodies.Put(ctx, meta, bytes.NewReader(r.Body))
	if err != nil {
		return err
	}
	_, err = l.bodyInfo(ctx, abandonedPrefix+object.NUID, jetstream.GetObjectInfoShowDeleted())
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil
	}
	return errors.Join(cmp.Or(err, errors.New("it stalled, and was abandoned")), l.bodies.Delete(ctx, bodyName(r)))
}

// bodyName starts with the subject, so that a large body belongs to one session
// and can go with it. The frame's hash covers the body's.
func bodyName(r events.Record) string { return r.Subject + "/" + events.Hash(r.Data) }

// Body is a record's large body, not yet read. One that is gone is empty.
type Body interface {
	Size(context.Context) (int64, error)
	Read(context.Context) ([]byte, error)
}

type storedBody struct {
	log  *Log
	name string
}

func (b storedBody) Read(ctx context.Context) ([]byte, error) { return b.log.body(ctx, b.name) }

func (b storedBody) Size(ctx context.Context) (int64, error) {
	info, err := b.log.bodyInfo(ctx, b.name)
	switch {
	case errors.Is(err, jetstream.ErrObjectNotFound):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("read a large body: %w", err)
	}
	if size, err := strconv.ParseInt(info.Metadata[unpackedSize], 10, 64); err == nil {
		return size, nil
	}
	return int64(info.Size), nil
}

// body returns nil for a body that is gone or damaged. Decoding its record then
// fails, which stops that session and no other.
func (l *Log) body(ctx context.Context, name string) ([]byte, error) {
	body, err := retry(ctx, l.cfg, func(attempt context.Context) ([]byte, error) {
		info, err := l.bodies.GetInfo(attempt, name)
		if err != nil {
			return nil, err
		}
		reading, cancel := context.WithTimeout(ctx, 2*attemptTimeout+time.Duration(info.Size/slowestRead)*time.Second)
		defer cancel()
		body, err := l.bodies.GetBytes(reading, name)
		if errors.Is(err, nats.ErrTimeout) {
			err = context.DeadlineExceeded
		}
		return body, err
	})
	switch {
	case errors.Is(err, jetstream.ErrObjectNotFound), errors.Is(err, jetstream.ErrDigestMismatch):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read a large body: %w", err)
	}
	return unpack(body), nil
}

// deleteBodies also removes the pieces that a deletion which was cut short has left.
func (l *Log) deleteBodies(ctx context.Context, bodies []listedBody, except string) error {
	for _, body := range bodies {
		var err error
		switch {
		case body.name == except:
		case body.deleted && !l.cfg.Erase:
			err = l.purgePieces(ctx, body.pieces)
		default:
			err = l.deleteBody(ctx, body.name)
		}
		if err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return fmt.Errorf("delete a large body: %w", err)
		}
	}
	return nil
}

func (l *Log) deleteBody(ctx context.Context, name string) error {
	if l.cfg.Erase {
		return l.eraseBody(ctx, name)
	}
	return l.bodies.Delete(ctx, name)
}

func (l *Log) purgePieces(ctx context.Context, pieces string) error {
	last, err := lastOf(ctx, l.cfg, l.catalogue.stream, pieces)
	if err != nil || last.Sequence == 0 {
		return err
	}
	return l.catalogue.stream.Purge(ctx, jetstream.WithPurgeSubject(pieces))
}

// dropUnusedBody is for a record that has lost its race, perhaps to a tombstone. Until the winner
// can be seen, the refusal may have been a deposed leader's, and the record may yet be stored.
func (l *Log) dropUnusedBody(ctx context.Context, r events.Record, after uint64) {
	if winner, err := l.next(ctx, r.Subject, after); err == nil && !bytes.Equal(winner.Data, r.Data) {
		_ = l.deleteBody(ctx, bodyName(r)) // or else the session's next deletion takes it
	}
}

// AbandonPieces deletes the pieces of a large body that was never finished. It does so as if the
// body had been, since that leaves a record of the deletion for every replica.
func (l *Log) AbandonPieces(ctx context.Context, pieces string) error {
	if claimed, err := l.catalogue.claims(ctx, pieces); err != nil || claimed {
		return err
	}
	object := jetstream.ObjectInfo{Bucket: bodyBucket, NUID: strings.TrimPrefix(pieces, piecePrefix), Deleted: true}
	object.Name = abandonedPrefix + object.NUID
	if err := l.describe(ctx, object); err != nil {
		return fmt.Errorf("abandon a large body: %w", err)
	}
	return l.purgePieces(ctx, pieces)
}
