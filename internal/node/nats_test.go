package node_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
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

// failWrites makes a stream on all the nodes, and writes to it until the last of them has met an error.
// On that node, the new folder that matches has a directory in place of its second block.
func failWrites(t *testing.T, nodes []*tn.Gateway, folder string) {
	victim := nodes[len(nodes)-1]
	conn, err := nodes[0].Node.ConnectToLog()
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	pattern := filepath.Join(victim.Data, "jetstream", folder, "msgs")
	before, _ := filepath.Glob(pattern)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "TEST", Replicas: len(nodes)})
	require.NoError(t, err)
	var added []string
	victim.Eventually("the stream has its folder", func() bool {
		added, _ = filepath.Glob(pattern)
		added = slices.DeleteFunc(added, func(dir string) bool { return slices.Contains(before, dir) })
		return len(added) == 1
	})
	require.NoError(t, os.Mkdir(filepath.Join(added[0], "2.blk"), 0o700))

	message := make([]byte, 512<<10)
	_, _ = rand.Read(message) // so that no compression keeps it in the first block
	victim.Eventually("the node says that it cannot write", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = js.Publish(ctx, "TEST", message) // in the end it fails, or the other nodes take it
		return strings.Contains(victim.Log(), "has stopped writing")
	})
	assert.Regexp(t, `has stopped writing.*2\.blk`, victim.Log())
	require.NoError(t, os.RemoveAll(filepath.Join(added[0], "2.blk")))
}

// requireRecovery has a node serve again, with every replica at work.
func requireRecovery(g *tn.Gateway) {
	g.Eventually("it has a new server", func() bool { return strings.Contains(g.Log(), "started the embedded NATS again") })
	awaitHealth(g)
	g.Session("s").Say("hello")
}

// These pin the wording of the real server's health check, for each way that it stops writing.
func TestANodeWhoseServerStopsWritingRecovers(t *testing.T) {
	t.Parallel()
	const streams, raftLogs = "LOG/streams/*", "SYS/_js_/S-*"
	t.Run("a stream", func(t *testing.T) {
		t.Parallel()
		g := tn.StartAlone(t, tn.Options{})
		failWrites(t, []*tn.Gateway{g}, streams)
		requireRecovery(g)
	})
	t.Run("a replica's Raft log", func(t *testing.T) {
		t.Parallel()
		nodes := tn.StartCluster(t, tn.Options{})
		failWrites(t, nodes, raftLogs)
		requireRecovery(nodes[2])
	})
}

func TestANodeThatCannotWriteIsNotReadyUntilItCan(t *testing.T) {
	t.Parallel()
	g := tn.StartAlone(t, tn.Options{})
	g.Session("s").Say("before")
	probe := filepath.Join(g.Data, "probe") // a folder there fails the node's trial write
	require.NoError(t, os.MkdirAll(filepath.Join(probe, "in the way"), 0o700))
	require.NoError(t, g.Node.ShutDownJetStream())
	awaitFinding(g, "storage", "turned its storage off")
	g.Do(http.MethodGet, "/readyz", nil).Refused(http.StatusServiceUnavailable, "turned its storage off")
	g.Session("s").Commit("k", tn.User("hello"), tn.Assistant("hi")).Refused(http.StatusServiceUnavailable, "could not be written")

	require.NoError(t, os.RemoveAll(probe))
	requireRecovery(g)
	assert.Len(t, g.Session("s").Texts(), 4)
}
