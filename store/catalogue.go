package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// catalogue knows each session's large bodies. The object store can only list everyone's,
// so this follows its stream, and reads each description once.
type catalogue struct {
	stream jetstream.Stream
	cfg    Config

	mu      sync.Mutex
	reached uint64
	// bodies maps a subject to its bodies, by name.
	bodies map[string]map[string]listedBody
}

type listedBody struct {
	name, pieces string
	stored       time.Time
	deleted      bool
}

// with calls use once the catalogue has all that was stored before the call.
func (c *catalogue) with(ctx context.Context, use func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		msg, err := retry(ctx, c.cfg, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return c.stream.GetMsg(ctx, c.reached+1, jetstream.WithGetMsgSubject(objectPrefix+">"))
		})
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			use()
			return nil
		}
		if err != nil {
			return fmt.Errorf("list large bodies: %w", err)
		}
		c.add(msg)
	}
}

func (c *catalogue) add(msg *jetstream.RawStreamMsg) {
	c.reached = msg.Sequence
	var object jetstream.ObjectInfo
	if json.Unmarshal(msg.Data, &object) != nil {
		return // it has been erased
	}
	subject, _, _ := strings.Cut(object.Name, "/")
	if c.bodies[subject] == nil {
		c.bodies[subject] = map[string]listedBody{}
	}
	c.bodies[subject][object.Name] = listedBody{object.Name, piecePrefix + object.NUID, msg.Time, object.Deleted}
}

// of lists the subject's bodies, with any whose frame was never stored.
func (c *catalogue) of(ctx context.Context, subject string) (bodies []listedBody, err error) {
	err = c.with(ctx, func() { bodies = slices.Collect(maps.Values(c.bodies[subject])) })
	return bodies, err
}

// claims reports whether some body has those pieces.
func (c *catalogue) claims(ctx context.Context, pieces string) (claimed bool, err error) {
	err = c.with(ctx, func() {
		for _, bodies := range c.bodies {
			for _, body := range bodies {
				claimed = claimed || body.pieces == pieces
			}
		}
	})
	return claimed, err
}

// ListBodies reads the descriptions of the large bodies, so that no deletion has to wait for that.
func (l *Log) ListBodies(ctx context.Context) error { return l.catalogue.with(ctx, func() {}) }
