package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestSharedExamplesDoNotJoinConversations(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	replyWith(g, func(string) string { return "positive" })
	shots := dialogue("I love it", "positive", "I hate it", "negative")
	a, b := onAuto(g), onAuto(g)
	a.send(append(slices.Clone(shots), tn.User("Alice's review"))...)
	b.send(append(slices.Clone(shots), tn.User("Bob's review"))...)
	assert.NotEqual(t, a.Key, b.Key)
	assert.Contains(t, a.Texts(), "Alice's review")
}

func TestACopyOfASessionDoesNotTakeOverItsClient(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for _, how := range []string{"fork", "import"} {
		moved := 0
		for i := range 10 {
			c := onAuto(g)
			c.say(fmt.Sprint(how, i), "u2")
			key, other := c.Key, fmt.Sprint("copy-", how, i)
			if how == "fork" {
				c.Post("/fork", tn.Object{"sessionKey": other})
			} else {
				r := g.Do(http.MethodPost, g.Session(other).Path("/import"), exportOf(c.Session))
				assert.Less(t, r.Status, 300, r.Body)
			}
			assert.Len(t, g.Session(other).Texts(), 4)
			if c.say("u3"); c.Key != key {
				moved++
			}
		}
		assert.Zero(t, moved, how)
	}
}

func TestASharedLineDoesNotJoinConversations(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	a := onAuto(g)
	a.say("alice1", "alice2")
	scriptTurns(g, testmodel.Response{Text: "You're welcome!"})
	a.say("thanks")
	g.Model.SetRespond(echoing)
	b := onAuto(g)
	b.send(dialogue("bob1", "You're welcome!\nAnything else?", "bob2")...)
	assert.NotEqual(t, a.Key, b.Key)
	assert.Equal(t, contentsOf(a.history), a.Texts())
}

func TestAChangedSettingDoesNotJoinConversations(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	a := onAuto(g)
	a.say("hi", "alice2")
	a.Session = a.With("temperature", 0.2)
	a.say("alice3")
	b := onAuto(g)
	b.send(dialogue("hi", "Hello Bob", "bob2")...)
	assert.NotEqual(t, a.Key, b.Key)
	assert.Equal(t, contentsOf(a.history), a.Texts())
}

func TestAParentIsNotTakenForTheChildThatGotItsQuestion(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	const q = "What is the weather in Paris?"
	p := resending(g.Session("s")).withTools("task")
	p.system = []any{tn.System("You are the supervisor of several agents. The time is 10:00.")}
	scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "task", Arguments: `{"task":"` + q + `"}`}}})
	call := p.say(q)
	g.Model.SetRespond(echoing)
	p.as("You research.").withTools("read").say(q)
	p.add(tn.Result(callID(call), "sunny"))
	p.system = []any{tn.System("You are the supervisor of several agents. The time is 10:01.")}
	p.say("u2", "u3")
	assert.Equal(t, "s", p.Key)
	assert.Equal(t, contentsOf(p.history), g.Session("s").Texts())
}

func TestAClientThatDropsItsPrefillKeepsItsSession(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := onAuto(g)
	var h []any
	for i := range 5 {
		h = append(h, tn.User(fmt.Sprint("u", i)))
		scriptTurns(g, testmodel.Response{Text: padded(fmt.Sprint(" answer ", i), 30)})
		r := c.send(append(slices.Clone(h), tn.Assistant("Narrator:"))...)
		h = append(h, tn.Assistant(r.Text()))
	}
	assert.Len(t, sessionKeys(g), 1)
}

func TestARetryWithOtherSettingsIsAnotherRequest(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	a := onAuto(g)
	a.say("hi")
	b := onAuto(g, "X-Stainless-Retry-Count", "1").withTools("read")
	b.Session = b.With("response_format", tn.Object{"type": "json_object"})
	assert.Empty(t, b.say("hi").Header.Get("Idempotent-Replayed"))
	assert.NotEqual(t, a.Key, b.Key)
}

func TestATitleCallIsKnownThoughItLacksTheThinking(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	replyWith(g, func(q string) string {
		return "<think>\nThe user asks something and I have to think about it for a long while.\n</think>\nAnswer to " + q[:2]
	})
	c := onAuto(g, "X-OpenWebUI-Chat-Id", "1")
	c.system = nil
	c.say("u1")
	about := *c
	about.send(tn.User("### Task: Generate a title.\nUSER: u1\nASSISTANT: Answer to u1"))
	assert.Contains(t, c.Texts(), "u1")
}

func TestAClockInTheSystemPromptMakesNoSideCall(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := resending(g.Session("s")).withTools("read")
	at := func(i int) []any {
		return []any{tn.System(fmt.Sprint("You are a helpful assistant of Acme Inc. The time is 10:0", i))}
	}
	c.system = at(0)
	c.add(tn.Result(callID(c.say("call read it")), "page"))
	for i := 1; i < 4; i++ {
		c.system = at(i)
		c.send(tn.User(fmt.Sprint("u", i)))
	}
	assert.Contains(t, sentTexts(lastTurnCall(g)), "u2")
	assert.Contains(t, c.Texts(), "u3")
}

func TestManyConversationsWithOneReplyKeepTheirSessions(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	replyWith(g, func(string) string { return "Noted." })
	var cs []*resender
	for i := range 40 {
		cs = append(cs, onAuto(g))
		cs[i].say(fmt.Sprintf("note <%d>\nToday is Monday.", i))
	}
	for i, c := range cs {
		c.send(dialogue(fmt.Sprintf("note <%d>", i), "Noted.", "more")...)
	}
	assert.Equal(t, 40, len(sessionKeys(g)))
}

func TestCountedCallIDsDoNotJoinConversations(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	n := 0
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
		n++
		return testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: "functions.read_file:0", Name: "read_file", Arguments: fmt.Sprintf(`{"n":%d}`, n)}}}
	})
	a := onAuto(g)
	a.say("Alice's task")
	b := onAuto(g)
	call := tn.Object{"role": "assistant", "tool_calls": []tn.Object{{"id": "functions.read_file:0", "type": "function", "function": tn.Object{"name": "read_file", "arguments": `{"bob":1}`}}}}
	b.send(call, tn.Result("functions.read_file:0", "Bob's file"))
	assert.NotEqual(t, a.Key, b.Key)
}

func TestConversationsThatOpenAlikeStayApartAcrossNodes(t *testing.T) {
	needsOwnDeployment(t)
	nodes := tn.StartCluster(t, tn.Options{Flags: []string{"--log-shards=2", "--sync=periodic"}, Model: testmodel.Config{Respond: echoing}})
	clients := make([]*resender, 12)
	for i := range clients {
		clients[i] = onAuto(nodes[0])
	}
	for round, text := range []string{"hi", "continue", "own", "thanks"} {
		replies := make([]tn.Response, len(clients))
		var all sync.WaitGroup
		for i, c := range clients {
			c.Client = &nodes[(i+round)%3].Client
			c.history = append(c.history, tn.User(strings.Replace(text, "own", fmt.Sprint("own ", i), 1)))
			all.Go(func() { replies[i] = c.request(c.history...) })
		}
		all.Wait()
		for i, c := range clients {
			c.history, c.Key = append(c.history, tn.Assistant(replies[i].OK().Text())), keyOf(t, replies[i])
		}
	}
	assert.Len(t, sessionKeys(nodes[0]), len(clients))
	for _, c := range clients {
		assert.Equal(t, contentsOf(c.history), c.Texts())
	}
}

func TestAGeneratedKeyIsShortInBytes(t *testing.T) {
	g := startEchoing(t, "--sync=periodic", "--max-key-bytes=64")
	c := onAuto(g)
	c.say(strings.Repeat("登录", 20))
	r := fetch(g, c.Path(""))
	assert.Equal(t, 200, r.Status, r.Body)
}

func TestAQuestionThatWasSearchedForCanBeAskedAgain(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := onAuto(g, "X-Session-Id", "1").withTools("search")
	const q = "weather in Paris today"
	scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "search", Arguments: `{"query":"` + q + `"}`}}})
	c.say(q)
	g.Model.SetRespond(echoing)
	c.send(tn.User(q))
	assert.Equal(t, "session/1", c.Key)
}
