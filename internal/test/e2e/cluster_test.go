package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// The cases share one cluster, since that takes seconds to start, and run in order.
func TestAnyNodeServesAnyRequest(t *testing.T) {
	t.Parallel()
	nodes := tn.StartCluster(t, tn.Options{Model: testmodel.Config{Respond: okOrTool}, Flags: []string{"--log-shards=3", "--shutdown-timeout=10s"}})
	on := func(t *testing.T, i int, key string) tn.Session {
		client := nodes[i%3].Client
		client.T = t
		return client.Session(key)
	}

	t.Run("a tool loop, a retry and a read", func(t *testing.T) {
		first := on(t, 0, "loop").Keyed("k").Say("use a tool")
		assert.Equal(t, first.Body, on(t, 1, "loop").Keyed("k").Say("use a tool").Body)
		last := on(t, 2, "loop").Chat(tn.Result("call_1", "result")).OK()
		assert.Equal(t, first.Header.Get("X-Turn-Id"), last.Header.Get("X-Turn-Id"))
		for i := range 9 {
			on(t, i, "loop").Say(fmt.Sprint(i))
			assert.Len(t, on(t, i+1, "loop").Messages(), 6+2*i)
		}
	})

	t.Run("T3 racing commits", func(t *testing.T) {
		for key := range 10 {
			var racers sync.WaitGroup
			statuses := make([]string, 2)
			for i := range statuses {
				racers.Go(func() { statuses[i] = on(t, key+i, "race").Commit(fmt.Sprint(key), tn.User("hi")).Get("status").Str })
			}
			racers.Wait()
			assert.ElementsMatch(t, []string{"committed", "duplicate"}, statuses)
		}
		assert.Len(t, on(t, 0, "race").Messages(), 10)
	})

	t.Run("a request waits for another node's step", func(t *testing.T) {
		model := newLatch()
		nodes[0].Model.SetRespond(model.hold)
		defer nodes[0].Model.SetRespond(okOrTool)
		before := len(nodes[0].Model.Calls())
		var replies []<-chan tn.Response
		for i := range 9 {
			replies = append(replies, inBackground(func() tn.Response { return on(t, i, "busy").Keyed(fmt.Sprint(i / 2)).Chat(tn.User("hi")) }))
			model.await(nodes[0])
		}
		model.open()
		for _, reply := range replies {
			(<-reply).OK()
		}
		assert.Len(t, nodes[0].Model.Calls(), before+5)
		assert.Empty(t, on(t, 0, "busy").Events("step.failed"))
	})

	t.Run("forks and lists across shards", func(t *testing.T) {
		on(t, 0, "parent").Say("shared")
		keys := []string{"loop", "race", "busy", "parent"}
		for i := range 4 {
			keys = append(keys, fmt.Sprint("fork", i))
			spawn(on(t, i, "parent"), keys[4+i], tn.Object{"contextMode": "fork", "start": true})
		}
		assert.Equal(t, keys, column(on(t, 1, "").List("/api/v1/sessions?limit=3"), "key"))
		parent := on(t, 2, "parent")
		parent.Do(http.MethodDelete, parent.Path(""), nil).OK()
		for i := range 4 {
			assert.Equal(t, []string{"shared", "ok"}, on(t, i+1, keys[4+i]).Texts())
			on(t, i, "").Do(http.MethodGet, parent.Path(""), nil).Refused(http.StatusNotFound)
		}
	})

	e := newRecorder()
	e.info.TurnMaintenanceMode = engine.Background
	connect(nodes[1], batcher{e}, nodes[0].Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "rec"}).OK().Get("busUrl").Str)
	selectEngine(nodes[2], "rec").OK()

	t.Run("L4 a remote engine gets each call once, in order", func(t *testing.T) {
		for i := range 9 {
			assert.Equal(t, "rec", servedBy(on(t, i, "remote").Say(fmt.Sprint(i))))
		}
		e.await(nodes[0], "afterTurn", 9)
		assert.Equal(t, "bootstrap"+strings.Repeat(" assemble ingestBatch commitTurn afterTurn", 9),
			e.order("bootstrap", "assemble", "ingestBatch", "commitTurn", "afterTurn"))
	})

	t.Run("M2 maintenance merges across nodes", func(t *testing.T) {
		on(t, 0, "remote").Post("/assemble", nil).OK() // by now the last turn's maintenance has its lease
		awaitReleases(on(t, 0, "remote"))
		before, maintaining := len(e.seen("maintain")), newLatch()
		e.on("maintain", holding(maintaining))
		for i := range 4 {
			on(t, i, "remote").Say("hi")
			maintaining.await(nodes[0])
		}
		on(t, 1, "remote").Post("/assemble", nil).OK() // it comes after the last turn's calls
		assert.Contains(t, fetch(nodes[0], "/metrics").Body, "pipeline_leases 1")
		maintaining.open()
		awaitReleases(on(t, 2, "remote"))
		assert.Len(t, e.seen("maintain"), before+2)
	})

	t.Run("X6 a session's engine changes on every node at once", func(t *testing.T) {
		for i, id := range []string{"legacy", "rec", "legacy"} {
			chooseEngine(on(t, i, "own"), id).OK()
			assert.Equal(t, id, servedBy(on(t, i+1, "own").Say("hi")))
		}
	})

	t.Run("Q2 a quarantine is one node's, and all list it", func(t *testing.T) {
		e.on("assemble", func(ctx context.Context, call recorded, result any) error {
			if call.SessionKey == "poison" {
				return failing(ctx, call, result)
			}
			return nil
		})
		assert.Regexp(t, "^legacy", servedBy(on(t, 0, "poison").Say("hi")))
		assert.Equal(t, "rec", servedBy(on(t, 1, "remote").Say("hi")))
		nodes[2].Eventually("it is listed", func() bool { return status(nodes[2], "rec").Get("quarantinedElsewhere.n0.cause").Str == "boom" })
		manage(nodes[1], "engines/rec/release").OK()
		assert.Equal(t, "rec", servedBy(on(t, 0, "remote").Say("hi")))

		on(t, 0, "poison").WithHeader("X-Tenant", "acme").Say("hi")
		nodes[2].Eventually("a tenant's is listed", func() bool {
			return status(nodes[2], "rec").Get("[quarantinedElsewhere,quarantinedForOthers.#.[node,tenant]]").Raw == `[[["n0","acme"]]]`
		})
		nodes[1].Do(http.MethodPost, "/api/v1/engines/rec/release", nil, "X-Tenant", "acme").OK()
		assert.Equal(t, "rec", servedBy(on(t, 0, "remote").WithHeader("X-Tenant", "acme").Say("hi")))
	})

	t.Run("without a quorum", func(t *testing.T) {
		nodes[0].Stop()
		on(t, 1, "loop").Keyed("two nodes").Say("hi")
		nodes[1].Stop()
		refusal := on(t, 2, "loop").Chat(tn.User("hi")).Refused(http.StatusServiceUnavailable, "no quorum")
		assert.NotEmpty(t, refusal.Header.Get("Retry-After"))
		fetch(nodes[2], "/readyz").Refused(http.StatusServiceUnavailable, "no quorum")
		fetch(nodes[2], on(t, 2, "loop").Path("/messages")).Refused(http.StatusServiceUnavailable)
	})
}

func TestAnIdleSessionExpires(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	old := g.Session("old")
	old.Keyed("k").Say("hi")
	_, err := g.Node.Reload(t.Context(), g.Config("--retention=1h"))
	require.NoError(t, err)
	old.State()
	_, err = g.Node.Reload(t.Context(), g.Config("--retention=1ms"))
	require.NoError(t, err)
	g.Eventually("it is gone", func() bool { return len(g.List("/api/v1/sessions")) == 0 })
	old.Keyed("k").Chat(tn.User("hi")).Refused(http.StatusGone)
}

func TestMetricsShowCompactionsAndABacklog(t *testing.T) {
	t.Parallel()
	g := start(t, tn.Options{Engines: []engine.Engine{newRecorder()}, Flags: []string{"--engine=rec"}})
	manage(g, "plugins/rec/disable").OK()
	s := g.Session("a")
	s.Commit("k", exchanges("e", 3, 200)...).OK()
	compactNow(t, s)
	assert.Contains(t, fetch(g, "/metrics").Body, "pipeline_compactions_total 1\n")
	none := func() bool {
		return strings.Contains(fetch(g, "/metrics").Body, `pipeline_backlog_age_seconds{shard="0"} 0`+"\n")
	}
	g.Eventually("the backlog shows", func() bool { return !none() })
	manage(g, "plugins/rec/enable").OK()
	g.Eventually("it is gone", none)
}
