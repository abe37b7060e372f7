package protocol

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

func TestACancellationMayOvertakeItsCall(t *testing.T) {
	w, err := NewWorker(testnats.Connect(t), "queue", Plugin{}, slog.Default())
	require.NoError(t, err)
	defer w.Stop(w.Drain())
	w.cancel(&nats.Msg{Data: []byte("cancelled")})
	for id, want := range map[string]error{"cancelled": context.Canceled, "other": nil} {
		ctx, done := w.begin(&Call{ID: id, Deadline: time.Now().Add(time.Hour).UnixMilli()})
		assert.Equal(t, want, ctx.Err(), id)
		done()
	}
}

func TestAMessageThatLostAPartIsNeverCompleted(t *testing.T) {
	t.Parallel()
	j := Joiner{Limit: 10}
	part := func(data, more string) *nats.Msg {
		return &nats.Msg{Data: []byte(data), Header: nats.Header{partsHeader: {"m"}, MoreHeader: {more}}}
	}
	_, _, err := j.Add(part("first", "1"))
	require.NoError(t, err)
	for _, msg := range []*nats.Msg{part("second", "1"), part("end", "")} {
		_, _, err = j.Add(msg)
		require.ErrorContains(t, err, "larger than the limit")
	}
}
