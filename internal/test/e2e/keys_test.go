package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestT3_ACommitIsADuplicateForEver(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	commit := func(s tn.Session, text string) tn.Response {
		return s.Commit("k", tn.User(text), tn.Assistant("hello"))
	}
	require.Equal(t, "committed", commit(s, "hi").OK().Get("status").Str)

	for name, upheaval := range map[string]func(){
		"nothing":   func() {},
		"a restart": func() { g.Restart() },
		"a rebuild": func() {
			g.Stop()
			require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
			g.Restart()
		},
	} {
		upheaval()
		assert.Equal(t, "duplicate", commit(s, "hi").OK().Get("status").Str, "after %s", name)
		commit(s, "something else").Refused(http.StatusConflict, `"k"`)
		assert.Equal(t, []string{"hi", "hello"}, s.Texts())
	}
	assert.Equal(t, "committed", commit(g.Session("b"), "hi").OK().Get("status").Str, "keys are scoped to the session")

	s.Do(http.MethodDelete, s.Path(""), nil).OK()
	// A tombstone cannot tell the two apart, since it holds nothing of the messages. Neither is stored.
	commit(s, "hi").Refused(http.StatusGone, "deleted")
	commit(s, "something else").Refused(http.StatusGone, "deleted")
	s.Do(http.MethodGet, s.Path(""), nil).Refused(http.StatusNotFound)
}

func TestT3_RacingCommitsHaveOneWinner(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("a")
	statuses := make([]string, 32)
	var racers sync.WaitGroup
	for i := range statuses {
		racers.Go(func() { statuses[i] = s.Commit("k", tn.User("hi"), tn.Assistant("hello")).Get("status").Str })
	}
	racers.Wait()
	assert.Equal(t, 1, strings.Count(fmt.Sprint(statuses), "committed"))
	assert.Equal(t, 31, strings.Count(fmt.Sprint(statuses), "duplicate"))
	assert.Len(t, s.Messages(), 2)
}

func TestT3_TheKeyOfAChatTurnNamesItsCommit(t *testing.T) {
	t.Parallel()
	s := tn.Start(t, tn.Options{}).Session("a")
	reply := s.Keyed("k").Say("hi").Text()
	assert.Equal(t, "duplicate", s.Commit("k", tn.User("hi"), tn.Assistant(reply)).OK().Get("status").Str)
	s.Commit("k", tn.User("hi"), tn.Assistant("another reply")).Refused(http.StatusConflict)
}

func TestAKeyedRetryGetsTheStoredReply(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	first := s.Keyed("k").Say("hi")
	assert.Empty(t, first.Header.Get("Idempotent-Replayed"))
	s.Say("later")
	g.Restart()

	retry := s.Keyed("k").Say("hi")
	assert.Equal(t, first.Body, retry.Body)
	assert.Equal(t, "true", retry.Header.Get("Idempotent-Replayed"))
	assert.Equal(t, first.Header.Get("X-Turn-Id"), retry.Header.Get("X-Turn-Id"))
	streamed := s.Keyed("k").With("stream", true).Say("hi")
	assert.Equal(t, first.Text(), streamed.Text())
	assert.True(t, strings.HasSuffix(streamed.Body, "data: [DONE]\n\n"))

	conflict := s.Keyed("k").Chat(tn.User("hi!")).Refused(http.StatusConflict, "Idempotency-Key")
	assert.Equal(t, "false", conflict.Header.Get("X-Should-Retry"))
	assert.Len(t, g.Model.Calls(), 2)
	assert.Len(t, s.Messages(), 4)

	s.Do(http.MethodDelete, s.Path(""), nil).OK()
	s.Keyed("k").Chat(tn.User("hi")).Refused(http.StatusGone, "deleted")
}

func TestARetryOfAFailedRequestRunsAgain(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a").Keyed("k")
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return testmodel.Response{Status: 500} })
	s.Chat(tn.User("hi")).Refused(http.StatusInternalServerError)
	g.Model.SetRespond(nil)
	reply := s.Say("hi")
	assert.Empty(t, reply.Header.Get("Idempotent-Replayed"))
	assert.Equal(t, []string{"hi", reply.Text()}, s.Texts())
}

func TestARetryOfARunningRequestWaitsForIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--max-waiting=1"}})
	s, release := g.Session("a").Keyed("k"), make(chan struct{})
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		select {
		case <-release:
		case <-c.Context.Done():
		}
		return testmodel.Default(c)
	})
	replies := make(chan tn.Response, 3)
	for range cap(replies) {
		go func() { replies <- s.Chat(tn.User("hi")) }()
	}
	// The third is turned away only once one runs and one waits.
	(<-replies).Refused(http.StatusTooManyRequests, "max-waiting")
	close(release)
	a, b := (<-replies).OK(), (<-replies).OK()
	assert.Equal(t, a.Body, b.Body)
	assert.Equal(t, "true", a.Header.Get("Idempotent-Replayed")+b.Header.Get("Idempotent-Replayed"))
	assert.Len(t, g.Model.Calls(), 1)
}

func TestARetryBringsItsHistoryAgainIfTheSessionHasLeftIt(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("a")
	keyed := s.Keyed("k").WithHeader("X-Session-History", "delta")
	scriptTurns(g, testmodel.Response{Status: 500}, testmodel.Response{Text: "y"}, testmodel.Response{Text: "a2"})
	keyed.Chat(dialogue("u1", "a1", "u2")...).Refused(http.StatusInternalServerError)
	s.WithHeader("X-Session-History", "full").Say("x")
	keyed.Chat(dialogue("u1", "a1", "u2")...).OK()
	assert.Equal(t, []string{"x", "y", "u1", "a1", "u2", "a2"}, s.Texts())
}
