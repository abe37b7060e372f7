package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/internal/work"
)

// This file is for [Config.Erase]. JetStream's secure erase cannot reach a message that a rollup or a
// purge has hidden, and the object store uses both. So large bodies are written and deleted here.

// pieceBytes is the object store's own size for a piece.
const pieceBytes = 128 << 10

// eraseWhile erases the first messages of the subjects that match, up to one of which goes is false.
func (l *Log) eraseWhile(ctx context.Context, stream jetstream.Stream, subjects string, goes func(*jetstream.RawStreamMsg) bool) error {
	var seqs []uint64
	err := l.each(ctx, stream, subjects, func(msg *jetstream.RawStreamMsg) bool {
		if !goes(msg) {
			return false
		}
		seqs = append(seqs, msg.Sequence)
		return true
	})
	if err != nil {
		return err
	}
	return l.erase(ctx, stream, seqs)
}

// each visits the messages of the subjects that match, for as long as visit returns true.
func (l *Log) each(ctx context.Context, stream jetstream.Stream, subjects string, visit func(*jetstream.RawStreamMsg) bool) error {
	for after := uint64(0); ; {
		msg, err := retry(ctx, l.cfg, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subjects))
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && !visit(msg) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("list what is to be erased: %w", err)
		}
		after = msg.Sequence
	}
}

// erase takes the last first, so that what a reader finds meanwhile is the start of a log, and not a damaged one.
// For each message JetStream rewrites a block while the stream's writes wait, so they get as long again in between.
func (l *Log) erase(ctx context.Context, stream jetstream.Stream, seqs []uint64) error {
	for _, seq := range slices.Backward(seqs) {
		began := time.Now()
		if err := stream.SecureDeleteMsg(ctx, seq); err != nil {
			if _, gone := stream.GetMsg(ctx, seq); !errors.Is(gone, jetstream.ErrMsgNotFound) { // another gateway may have been first
				return fmt.Errorf("erase message %d: %w", seq, err)
			}
		}
		if err := work.Sleep(ctx, time.Since(began)); err != nil {
			return err
		}
	}
	return nil
}

func before(seq uint64) func(*jetstream.RawStreamMsg) bool {
	return func(msg *jetstream.RawStreamMsg) bool { return msg.Sequence < seq }
}

// piecesOf starts the NUID of each of a session's bodies, so that a deletion also finds the pieces of an unfinished one.
func piecesOf(subject string) string { return subject[strings.LastIndexByte(subject, '.')+1:] + "." }

// putErasably stores what the object store would, but leaves the pieces where they are if it fails.
func (l *Log) putErasably(ctx context.Context, subject string, meta jetstream.ObjectMeta, content []byte) error {
	digest := sha256.New()
	digest.Write(content)
	object := jetstream.ObjectInfo{
		ObjectMeta: meta, Bucket: bodyBucket, NUID: piecesOf(subject) + rand.Text(), Size: uint64(len(content)), Digest: jetstream.GetObjectDigestValue(digest),
	}
	for piece := range slices.Chunk(content, pieceBytes) {
		if _, err := l.js.Publish(ctx, piecePrefix+object.NUID, piece); err != nil {
			// The server may be full, and want the space. What this misses goes with the session.
			_ = l.eraseWhile(ctx, l.catalogue.stream, piecePrefix+object.NUID, before(math.MaxUint64))
			return err
		}
		object.Chunks++
	}
	return l.describe(ctx, object)
}

func descriptionSubject(name string) string {
	return objectPrefix + base64.URLEncoding.EncodeToString([]byte(name))
}

// describe stores a body's description. Readers take the last, so it needs no rollup.
func (l *Log) describe(ctx context.Context, object jetstream.ObjectInfo) error {
	text, _ := json.Marshal(object) // it holds nothing that can fail
	return l.cfg.Reserve.borrowing(ctx, func() error {
		_, err := l.js.Publish(ctx, descriptionSubject(object.Name), text)
		return err
	})
}

// eraseBody first says that the body is deleted, so that no reader waits for its pieces. It can be called again.
func (l *Log) eraseBody(ctx context.Context, name string) error {
	object, err := l.bodyInfo(ctx, name, jetstream.GetObjectInfoShowDeleted())
	if err == nil && !object.Deleted {
		err = l.describe(Freeing(ctx), jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: name}, Bucket: bodyBucket, NUID: object.NUID, Deleted: true})
	}
	if err != nil {
		return err
	}
	bodies := l.catalogue.stream
	last, err := lastOf(ctx, l.cfg, bodies, descriptionSubject(name))
	if err != nil {
		return err
	}
	if err := l.eraseWhile(ctx, bodies, piecePrefix+object.NUID, before(math.MaxUint64)); err != nil {
		return err
	}
	return l.eraseWhile(ctx, bodies, last.Subject, before(last.Sequence))
}

// eraseStrayPieces erases those from before a tombstone that no body claims.
func (l *Log) eraseStrayPieces(ctx context.Context, tombstone *jetstream.RawStreamMsg) error {
	bodies, err := l.catalogue.of(ctx, tombstone.Subject)
	if err != nil {
		return err
	}
	var seqs []uint64
	err = l.each(ctx, l.catalogue.stream, piecePrefix+piecesOf(tombstone.Subject)+"*", func(msg *jetstream.RawStreamMsg) bool {
		isEarlier := msg.Time.Before(tombstone.Time)
		if isEarlier && !slices.ContainsFunc(bodies, func(b listedBody) bool { return !b.deleted && b.pieces == msg.Subject }) {
			seqs = append(seqs, msg.Sequence)
		}
		return isEarlier
	})
	if err != nil {
		return err
	}
	return l.erase(ctx, l.catalogue.stream, seqs)
}
