package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/archive"
	"github.com/turnpipe/turnpipe/internal/test/testnats"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/projections"
	"github.com/turnpipe/turnpipe/store"
)

func TestOpsAnInterruptedRestoreShowsNothingAndIsRunAgain(t *testing.T) {
	if !tn.Alone() {
		t.Skip("it needs a deployment of its own making")
	}
	t.Parallel()
	const turns = 280 // enough to be read back through a consumer
	from, url := sharded(t, 1), "nats://"+testnats.Listen(t).Addr().String()
	for i := range turns {
		from.Session("s").Commit(fmt.Sprint(i), tn.User("hi"), tn.Assistant("ok")).OK()
	}
	backup := fetch(from, adminAPI+"backup").OK().Body
	to := tn.Start(t, tn.Options{Flags: []string{"--nats-url=" + url}})

	// This stands for another gateway, which dies halfway.
	js, err := jetstream.New(testnats.Dial(t, url))
	require.NoError(t, err)
	log, err := store.Open(t.Context(), js, store.Config{})
	require.NoError(t, err)
	views, err := projections.Open(t.TempDir(), log.ID(), 0)
	require.NoError(t, err)
	defer views.Close()
	ctx, die := context.WithCancel(t.Context())
	defer die()
	_, err = archive.Deployment{Shards: []archive.Shard{{Log: log, Views: views}}}.Restore(ctx, strings.NewReader(backup), func(done, _ uint64) {
		if done == turns/2 {
			die()
		}
	})
	require.ErrorIs(t, err, context.Canceled)

	d := fetch(to, adminAPI+"doctor").OK()
	assert.Contains(t, column(d.Get("findings").Array(), "kind"), "restore")
	assert.Greater(t, d.Get("status.nodes.0.projectionLag").Int(), int64(turns/4))
	fetch(to, adminAPI+"backup").Refused(http.StatusConflict, "run again")

	adminJob(&to.Client, "restore", backup)
	assert.Len(t, to.Session("s").Texts(), 2*turns)
	requireVerified(&to.Client)
}
