package node_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/testnode"
)

func TestTheBusNeedsTheTokenAndNeverReachesTheLog(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Env: map[string]string{"PIPELINE_TOKEN": "secret"}})
	_, err := nats.Connect(g.Node.BusURL())
	require.ErrorIs(t, err, nats.ErrAuthorization)

	conn, err := nats.Connect(g.Node.BusURL(), nats.UserInfo("LOG", "secret"))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	_, err = js.Stream(t.Context(), "PIPELINE_CALLS")
	require.NoError(t, err)
	_, err = js.Stream(t.Context(), "PIPELINE_LOG")
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}
