package store

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/events"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
)

func TestARecordIsLostOnlyOnceTheStreamHasPassedIt(t *testing.T) {
	js, err := jetstream.New(testnats.Connect(t))
	require.NoError(t, err)
	log, err := Open(t.Context(), js, Config{})
	require.NoError(t, err)
	subject := events.Subject("", "a")
	for after := range uint64(2) {
		_, err := log.Append(t.Context(), events.Record{Subject: subject, Data: []byte("{}")}, after)
		require.NoError(t, err)
	}
	lost := func(seq uint64) bool {
		lost, err := log.Lost(t.Context(), subject, seq)
		require.NoError(t, err)
		return lost
	}
	assert.False(t, lost(2))
	assert.False(t, lost(3), "a reader may be ahead of the leader")
	require.NoError(t, log.stream.DeleteMsg(t.Context(), 2))
	assert.True(t, lost(2))
}
