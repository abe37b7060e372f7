package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/turnpipe/turnpipe/events"
)

// openBodies makes the object store's stream itself, because the client would
// allow direct gets. A replica that lagged would then report a body as missing,
// and its session would be taken for damaged.
func openBodies(ctx context.Context, js jetstream.JetStream, cfg Config) (jetstream.ObjectStore, error) {
	_, err := openStream(ctx, js, jetstream.StreamConfig{
		Name:        "OBJ_" + bodyBucket,
		Description: "Turnpipe's frames that are too large for a message",
		Subjects:    []string{"$O." + bodyBucket + ".C.>", "$O." + bodyBucket + ".M.>"},
		Storage:     jetstream.FileStorage,
		Replicas:    cfg.Replicas,
		Discard:     jetstream.DiscardNew,
		AllowRollup: true,
	})
	if err != nil {
		return nil, err
	}
	return js.ObjectStore(ctx, bodyBucket)
}

// putBody leaves a body that is there already. To put it again would purge the
// chunks that a follower may be reading.
func (l *Log) putBody(ctx context.Context, r events.Record) error {
	_, err := l.bodies.GetInfo(ctx, bodyName(r))
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		_, err = l.bodies.PutBytes(ctx, bodyName(r), r.Body)
	}
	return err
}

// bodyName starts with the subject, so that a large body belongs to one session
// and can go with it. The frame's hash covers the body's.
func bodyName(r events.Record) string { return r.Subject + "/" + events.Hash(r.Data) }

// body returns nil for a body that is gone or damaged. Decoding its record then
// fails, which stops that session and no other.
func (l *Log) body(ctx context.Context, name string) ([]byte, error) {
	body, err := l.bodies.GetBytes(ctx, name)
	switch {
	case errors.Is(err, jetstream.ErrObjectNotFound), errors.Is(err, jetstream.ErrDigestMismatch):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read a large body: %w", err)
	}
	return body, nil
}

// bodyNames lists the subject's bodies, with any whose frame was never stored.
func (l *Log) bodyNames(ctx context.Context, subject string) ([]string, error) {
	all, err := l.bodies.List(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, fmt.Errorf("list large bodies: %w", err)
	}
	var names []string
	for _, object := range all {
		if strings.HasPrefix(object.Name, subject+"/") {
			names = append(names, object.Name)
		}
	}
	return names, nil
}

func (l *Log) deleteBodies(ctx context.Context, names []string, except string) error {
	for _, name := range names {
		if name == except {
			continue
		}
		if err := l.bodies.Delete(ctx, name); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return fmt.Errorf("delete a large body: %w", err)
		}
	}
	return nil
}
