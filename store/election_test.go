package store

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// electingBodies fails as a cluster's do when their leader has gone: it refuses every other
// question, and its first reading falls silent.
type electingBodies struct {
	jetstream.ObjectStore
	questions, readings atomic.Int64
}

func (b *electingBodies) GetInfo(ctx context.Context, name string, opts ...jetstream.GetObjectInfoOpt) (*jetstream.ObjectInfo, error) {
	if b.questions.Add(1)%2 == 1 {
		return nil, &jetstream.APIError{Code: 503, ErrorCode: errCodeUnavailable}
	}
	return b.ObjectStore.GetInfo(ctx, name, opts...)
}

func (b *electingBodies) GetBytes(ctx context.Context, name string, opts ...jetstream.GetObjectOpt) ([]byte, error) {
	if b.readings.Add(1) == 1 {
		return nil, nats.ErrTimeout
	}
	return b.ObjectStore.GetBytes(ctx, name, opts...)
}

func TestALargeBodyIsStoredAndReadThroughAnElection(t *testing.T) {
	ctx, log := open(t)
	log.bodies = &electingBodies{ObjectStore: log.bodies}
	record := add(t, log, large("a", "text"), 0)

	stored := storedBody{log, bodyName(pack(record))}
	size, err := stored.Size(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, len(record.Body), size)
	body, err := stored.Read(ctx)
	require.NoError(t, err)
	assert.Equal(t, record.Body, body)
}
