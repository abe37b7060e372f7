package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A request that gets no answer within attemptTimeout is sent again, for up to
	// retryFor. That outlasts the election of a new leader.
	attemptTimeout = 2 * time.Second
	retryFor       = 20 * time.Second
	firstPause     = 2 * time.Millisecond
	maxPause       = 250 * time.Millisecond

	errCodeUnavailable   jetstream.ErrorCode = 10008
	errCodeWrongSequence jetstream.ErrorCode = 10071
	errCodeOffline       jetstream.ErrorCode = 10118
	errCodeInFlight      jetstream.ErrorCode = 10164
)

// retry makes a request until it has an answer that will not change by waiting.
func retry[T any](ctx context.Context, c Config, request func(context.Context) (T, error)) (answer T, err error) {
	for start, pause := time.Now(), firstPause; ; pause = min(2*pause, maxPause) {
		if c.Available != nil {
			if err := c.Available(); err != nil {
				return answer, err
			}
		}
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		answer, err = request(attempt)
		cancel()
		if !isTransient(err) || ctx.Err() != nil || time.Since(start) > retryFor {
			return answer, err
		}
		time.Sleep(pause)
	}
}

func isTransient(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) ||
		hasCode(err, errCodeInFlight) || hasCode(err, errCodeUnavailable) || hasCode(err, errCodeOffline) || metFullDisk(err)
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	apiErr, ok := errors.AsType[*jetstream.APIError](err)
	return ok && apiErr.ErrorCode == code
}

// openStream leaves a stream that is there as it is, since a cluster with a node
// down cannot always change one.
func openStream(ctx context.Context, js jetstream.JetStream, cfg jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, cfg.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return js.CreateStream(ctx, cfg)
	}
	return stream, err
}
