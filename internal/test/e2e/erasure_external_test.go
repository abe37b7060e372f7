package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestADeletedSessionIsInNoFileOfAnExternalNATS(t *testing.T) {
	t.Parallel()
	server := testnats.Listen(t)
	g := tn.StartAlone(t, tn.Options{Flags: []string{"--nats-url=nats://" + server.Addr().String()}})
	serversFolder := &tn.Gateway{Data: server.Folder()}
	s, others := fillDoomed(g)
	requireOnDisk(t, serversFolder, doomed...)

	remove(s)
	s.Keyed("k0").Chat(tn.User("doomed words 0")).Refused(http.StatusGone)
	backup := &tn.Gateway{Data: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(backup.Data, "backup"), []byte(fetch(g, adminAPI+"backup").OK().Body), 0o600))

	// The gateway that finishes the deletion has only the log to go by.
	g.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
	g.Restart()
	fetch(g, s.Path("")).Refused(http.StatusNotFound)
	awaitErasure(t, []*tn.Gateway{g, serversFolder}, doomed...)
	requireWhole(t, g, others)

	requireOnDisk(t, backup, "kept words")
	require.Empty(t, filesWith(t, []*tn.Gateway{backup}, doomed...))
}
