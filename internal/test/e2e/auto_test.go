package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

const autoPath = "/auto/v1/chat/completions"

// onAuto returns a client that names no session. Headers are pairs of a name and a value.
func onAuto(g *tn.Gateway, headers ...string) *resender {
	c := resending(g.Session(""))
	c.path, c.Headers = autoPath, headers
	return c
}

func keyOf(t testing.TB, reply tn.Response) string {
	key, err := url.PathUnescape(reply.Header.Get("X-Session-Key"))
	require.NoError(t, err)
	return key
}

func sessionKeys(g *tn.Gateway) []string { return column(g.List("/api/v1/sessions"), "key") }

func TestAutoFindsAConversationByItsHistoryWithTwoWritesATurn(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--idle-flush=1h")
	c := onAuto(g)
	c.send(tn.Object{"role": "user", "content": []tn.Object{{"type": "text", "text": "<reminder/>"}, {"type": "text", "text": "Fix the 登录 bug, please!"}}})
	assert.Regexp(t, `^auto/[0-9a-f]{16}$`, c.Key)
	c.say("u2", "u3")
	assert.EqualValues(t, 6, c.State().Get("frames").Int())

	g.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(g.Data, "projections")))
	g.Restart()
	c.say("u4")
	c.send(c.history[:7]...)                                                 // a regenerate
	c.send(tn.User("A summary."), c.history[6], c.history[7], tn.User("u5")) // a compaction
	c.send(c.history[3], c.history[4], tn.User("u6"))                        // a tail, which here is all that the model gets
	c.assertSentAsIs(g)
	assert.Equal(t, []string{c.Key}, sessionKeys(g))
	assert.Equal(t, strings.Fields("u2 re:u2 u3 re:u3 u4 re:u4 u5 re:u5 u6 re:u6"), c.Texts()[2:])

	g.Do(http.MethodPost, completionsPath, chatBody(tn.User("Hello")), "X-Session-Id", "an id").OK()
	assert.Len(t, sessionKeys(g), 1, "plain /v1 stores nothing")
}

func TestAutoKeepsConversationsThatOpenAlikeApart(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--sync=periodic")
	clients := make([]*resender, 24)
	for i := range clients {
		clients[i] = onAuto(g)
	}
	for _, text := range []string{"hi", "continue", "own", "thanks", "bye"} {
		replies := make([]tn.Response, len(clients))
		var all sync.WaitGroup
		for i, c := range clients {
			c.history = append(c.history, tn.User(strings.Replace(text, "own", fmt.Sprint("own ", i), 1)))
			all.Go(func() { replies[i] = c.request(c.history...) })
		}
		all.Wait()
		for i, c := range clients {
			c.history, c.Key = append(c.history, tn.Assistant(replies[i].OK().Text())), keyOf(t, replies[i])
		}
	}
	assert.Len(t, sessionKeys(g), len(clients))
	for _, c := range clients {
		assert.Equal(t, contentsOf(c.history), c.Texts())
		assert.Empty(t, c.Events("session.branched"))
	}
}

func TestAutoGivesAHistoryFromElsewhereASessionOfItsOwn(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	first := onAuto(g)
	first.say("hi", "thanks")
	for name, history := range map[string]string{
		"the same last exchange": "other x thanks re:thanks next",
		"the same first":         "hi re:hi other x next",
		"only a reply":           "other re:thanks next",
	} {
		c := onAuto(g)
		c.send(dialogue(strings.Fields(history)...)...)
		assert.NotEqual(t, first.Key, c.Key, name)
		g.Do(http.MethodDelete, c.Path(""), nil).OK()
	}
	assert.Equal(t, contentsOf(first.history), first.Texts())
}

func TestAutoCrossesNoTenantAndForgetsADeletedSession(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	ours := onAuto(g, "X-Tenant", "ours")
	ours.say("u1", "u2")
	theirs := onAuto(g, "X-Tenant", "theirs")
	theirs.send(append(slices.Clone(ours.history), tn.User("u3"))...)
	assert.NotEqual(t, ours.Key, theirs.Key)
	assert.EqualValues(t, 4, fetch(g, ours.Path(""), "X-Tenant", "ours").OK().Get("messages").Int())

	deleted := ours.Key
	g.Do(http.MethodDelete, ours.Path(""), nil, "X-Tenant", "ours").OK()
	ours.say("u3")
	assert.NotEqual(t, deleted, ours.Key)
}

func TestAutoFindsASessionOnAnyNode(t *testing.T) {
	t.Parallel()
	nodes := tn.StartCluster(t, tn.Options{Flags: []string{"--log-shards=2"}, Model: testmodel.Config{Respond: echoing}})
	c := onAuto(nodes[0])
	for i := range 12 {
		c.Client = &nodes[i%len(nodes)].Client
		c.say(fmt.Sprint("u", i))
	}
	assert.Equal(t, []string{c.Key}, sessionKeys(nodes[1]))
	assert.Equal(t, contentsOf(c.history), c.Texts())
}

func TestAutoFindsASessionAfterAFailureAStopAndAKeyedRetry(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := onAuto(g)
	seen := stopInMidReply(g, c, tn.User("story"))
	c.send(tn.User("story"), tn.Assistant(seen), tn.User("u2"))
	scriptTurns(g, testmodel.Response{Status: http.StatusBadRequest})
	c.request(append(slices.Clone(c.history), tn.User("refused"))...).Refused(http.StatusBadRequest)
	g.Model.SetRespond(echoing)
	c.say("u3")
	assert.Equal(t, contentsOf(c.history), c.Texts())

	keyed := onAuto(g)
	for i, text := range []string{"k1", "k2"} {
		keyed.Headers = []string{"Idempotency-Key", fmt.Sprint(i)}
		keyed.say(text)
		assert.Equal(t, "true", keyed.send(keyed.history[:2*i+1]...).Header.Get("Idempotent-Replayed"))
	}
	assert.Equal(t, []string{c.Key, keyed.Key}, sessionKeys(g))
}

func TestAutoFollowsACompactionThatKeepsNothingButTheSummary(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := onAuto(g)
	c.say("u1", "u2")
	const summary = "<summary>\nThe user asked for u1 and then for u2.\n</summary>"
	scriptTurns(g, testmodel.Response{Text: "<analysis>\n" + padded("Thinking", 30) + "\n</analysis>\n" + summary})
	c.say("Summarise.")
	g.Model.SetRespond(echoing)

	pasted := onAuto(g)
	pasted.say("Translate this:\n" + summary)
	assert.NotEqual(t, c.Key, pasted.Key)

	c.send(tn.User(summary+"\nGo on from there."), tn.Assistant("Understood."), tn.User("u3"))
	c.assertSentAsIs(g)
	c.say("u4")
	c.assertSentAsIs(g)
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3 u4 re:u4"), c.Texts())
}

func TestAClientsIdNamesItsSessionWhateverItSends(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	chat := onAuto(g, "X-OpenWebUI-Chat-Id", "a/b")
	chat.system = nil
	for _, text := range []string{"u1", "u2"} {
		reply := chat.say(text)
		about := *chat
		assert.Equal(t, "true", about.send(tn.User("Tag this chat: "+text+" "+reply.Text())).Header.Get("X-Side-Call"))
	}
	chat.send(dialogue("What so far?", "A summary from another model.", "u3")...)
	chat.assertSentAsIs(g)
	assert.Equal(t, "open-webui/a%2Fb", chat.Key)
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3"), chat.Texts())

	chat.Headers = append(chat.Headers, "X-Session-Key", "named")
	chat.say("u4")
	assert.Equal(t, "named", chat.Key)
	onAuto(g, "X-Session-Id", strings.Repeat("x", 513)).request(tn.User("u1")).Refused(http.StatusBadRequest, "max-key-bytes")
}

func TestAnOperatorAddsAClientsIds(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("clients:\n  helpdesk: {session-header: X-Ticket, agent-header: X-Worker}\n"), 0o600))
	g := startEchoing(t, "--config", file)
	onAuto(g, "X-Ticket", "7", "X-Session-Id", "other").say("u1")
	onAuto(g, "X-Ticket", "7", "X-Worker", "w").say("u1")
	assert.Equal(t, []string{"helpdesk/7", "helpdesk/7/w"}, sessionKeys(g))
}

func TestS6_S7_ASubagentThatNamesItsParentGetsTheHooks(t *testing.T) {
	t.Parallel()
	e := newRecorder()
	g := serve(t, e)
	g.Model.SetRespond(echoing)
	parent := onAuto(g, "X-Session-Id", "p")
	parent.say("call task it")
	child := onAuto(g, "X-Session-Id", "c", "X-Parent-Session-Id", "p")
	child.add(tn.Result(callID(child.say("call read it")), "found"))
	assert.Equal(t, parent.Key, child.State().Get("parentKey").Str)
	assert.Equal(t, child.Key, e.seen("prepareSubagentSpawn")[0].Params.(engine.SubagentSpawnParams).ChildSessionKey)
	assert.Equal(t, engine.EndCompleted, e.await(g, "onSubagentEnded", 1)[0].Params.(engine.SubagentEndedParams).Reason)

	orphan := onAuto(g, "X-Session-Id", "o", "X-Parent-Session-Id", "unknown")
	orphan.say("u1")
	assert.Len(t, orphan.Texts(), 2)
}

func TestAutoFindsAnSDKsRetryForAModelThatItsBackendCallsOtherwise(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("models:\n  small: {name: vendor-8b}\n"), 0o600))
	g := startEchoing(t, "--config", file)
	first, retry := onAuto(g), onAuto(g, "X-Stainless-Retry-Count", "1")
	first.Session, retry.Session = first.With("model", "small"), retry.With("model", "small")
	first.say("u1")
	assert.Equal(t, "true", retry.say("u1").Header.Get("Idempotent-Replayed"))
	assert.Len(t, sessionKeys(g), 1)
}
