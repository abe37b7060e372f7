package enginebus

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/testnats"
)

func TestACancellationMayOvertakeItsCall(t *testing.T) {
	w, err := newWorker(testnats.Connect(t), "queue", nil, slog.Default())
	require.NoError(t, err)
	defer w.stop(w.drain())
	w.cancel(&nats.Msg{Data: []byte("cancelled")})
	for id, want := range map[string]error{"cancelled": context.Canceled, "other": nil} {
		ctx, done := w.begin(&call{ID: id, Deadline: time.Now().Add(time.Hour).UnixMilli()})
		assert.Equal(t, want, ctx.Err(), id)
		done()
	}
}

func TestPlansThatLeaveTheContextAreRefused(t *testing.T) {
	for _, text := range []string{
		`{}`,
		`{"messages":[],"estimatedTokens":-1}`,
		`{"messages":[{}]}`,
		`{"messages":[{"from":-1,"count":1}]}`,
		`{"messages":[{"from":1,"count":2}]}`,
		`{"messages":[{"count":1},{"count":9223372036854775807}]}`,
	} {
		var result assembled
		require.NoError(t, json.Unmarshal([]byte(text), &result))
		_, err := result.expand(make([]engine.Entry, 2), 1<<20)
		assert.ErrorContains(t, err, "invalid result", text)
	}
}
