package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// killer is the gateway of the moment, and the count that says when to kill it.
type killer struct {
	current atomic.Pointer[process]
	// fuse burns down at each model call and each acknowledgement.
	fuse  atomic.Int64
	blown chan struct{}
}

func (k *killer) tick() {
	if k.fuse.Add(-1) == 0 {
		k.blown <- struct{}{}
	}
}

// exchange is a keyed request and the reply that was acknowledged.
type exchange struct {
	key     string
	message tn.Object
	reply   string
}

// send retries with the same key until a gateway acknowledges the request.
func (k *killer) send(t *testing.T, session string, stream bool, key string, message tn.Object) (reply tn.Response, retries int) {
	for ; t.Context().Err() == nil; retries++ {
		reply = k.current.Load().Session(session).With("stream", stream).Keyed(key).Chat(message)
		if reply.Err == nil {
			assert.Equal(t, http.StatusOK, reply.Status, reply.Body)
			assert.Equal(t, stream, strings.HasSuffix(reply.Body, "data: [DONE]\n\n"))
			break
		}
		time.Sleep(5 * time.Millisecond) // a client's back-off
	}
	k.tick()
	return reply, retries
}

// Each model call gives a different answer, so a turn that was lost and run again
// shows as plainly as one stored twice. The window is small enough that kills also
// land in compactions.
func TestNoAcknowledgedTurnIsLostOrDoubledBySIGKILL(t *testing.T) {
	t.Parallel()
	const seed, sessions = 20261225, 8
	kills := 16
	if testing.Short() {
		kills = 4
	}
	random := rand.New(rand.NewPCG(seed, 0))
	k := &killer{blown: make(chan struct{}, 1)}
	var answers, retried atomic.Int64
	model := testmodel.Start(t, testmodel.Config{Window: 1500, Respond: func(c *testmodel.Call) testmodel.Response {
		k.tick()
		response := testmodel.Response{Text: fmt.Sprint("answer ", answers.Add(1))}
		if !c.Summary && strings.HasPrefix(c.LastText(), "use a tool") {
			response.ToolCalls = []testmodel.ToolCall{{ID: "call_0", Name: "read"}}
		}
		return response
	}})
	data := t.TempDir()
	restart := func(rebuild bool) *process {
		if p := k.current.Load(); p != nil {
			p.stop(syscall.SIGKILL)
		}
		if rebuild {
			require.NoError(t, os.RemoveAll(filepath.Join(data, "projections")))
		}
		p := startServe(t, "--data", data, "--upstream", model.URL, "--context-window=1500")
		k.fuse.Store(20 + random.Int64N(120))
		k.current.Store(p)
		return p
	}
	restart(false)

	var load sync.WaitGroup
	var done atomic.Bool
	acknowledged := make([][]exchange, sessions)
	for i := range sessions {
		load.Go(func() {
			for turn := 0; !done.Load() && t.Context().Err() == nil; turn++ {
				messages := []tn.Object{tn.User(fmt.Sprint("question ", turn, strings.Repeat(" and so on", 40)))}
				if turn%3 == 2 {
					messages = []tn.Object{tn.User(fmt.Sprint("use a tool ", turn)), tn.Result("call_0", fmt.Sprint("result ", turn))}
				}
				for step, message := range messages {
					key := fmt.Sprint(turn, ".", step)
					reply, retries := k.send(t, fmt.Sprint(i), i%2 == 0, key, message)
					retried.Add(int64(min(retries, 1)))
					acknowledged[i] = append(acknowledged[i], exchange{key, message, reply.Text()})
				}
			}
		})
	}
	t.Cleanup(load.Wait)
	for range kills {
		<-k.blown
		restart(random.IntN(3) == 0)
	}
	done.Store(true)
	load.Wait()

	calls, requests, compactions := len(model.Calls()), 0, 0
	for _, rebuild := range []bool{false, true} {
		p := restart(rebuild)
		requests, compactions = 0, 0
		for i, exchanges := range acknowledged {
			s := p.Session(fmt.Sprint(i))
			var want []string
			for _, e := range exchanges {
				want = append(want, e.message["content"].(string), e.reply)
				require.Equal(t, e.reply, s.Keyed(e.key).Chat(e.message).OK().Text())
			}
			require.Equal(t, want, s.Texts(), "session %d, rebuilt: %v", i, rebuild)
			requests, compactions = requests+len(exchanges), compactions+int(s.State().Get("compactions").Int())
		}
	}
	assert.Len(t, model.Calls(), calls, "a retry called the model")
	assert.Empty(t, model.Rejected())
	assert.GreaterOrEqual(t, int(retried.Load()), kills, "the kills hit no request")
	assert.Positive(t, compactions)
	t.Logf("%d kills, %d requests, %d of them retried, %d compactions", kills, requests, retried.Load(), compactions)
}

func TestFaultD_AKillRightAfterACompactionCausesNoSecond(t *testing.T) {
	t.Parallel()
	var p *process
	var summaries atomic.Int64
	var killed atomic.Bool
	ready := make(chan struct{})
	model := testmodel.Start(t, testmodel.Config{Window: 4000, Respond: func(c *testmodel.Call) testmodel.Response {
		if <-ready; c.Summary {
			summaries.Add(1)
		} else if summaries.Load() > 0 && !killed.Swap(true) {
			p.stop(syscall.SIGKILL) // the first call after the summary was written
		}
		return testmodel.Default(c)
	}})
	flags := []string{"--data", t.TempDir(), "--upstream", model.URL, "--context-window=4000"}
	p = startServe(t, flags...)
	close(ready)
	for i := 0; p.Session("a").Chat(tn.User(strings.Repeat("word ", 400))).Err == nil; i++ {
		require.Less(t, i, 20, "there was no compaction")
	}
	before := summaries.Load()

	s := startServe(t, flags...).Session("a")
	s.Say("short")
	assert.Equal(t, before, summaries.Load())
	assert.Len(t, s.Events("compaction.recorded"), 1)
}
