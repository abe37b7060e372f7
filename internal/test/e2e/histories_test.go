package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

// resender is a client that keeps its own history, and sends all of it.
type resender struct {
	tn.Session
	// path is where its requests go, and Key follows the session that they reach.
	path    string
	system  []any
	history []any
}

func resending(s tn.Session) *resender {
	return &resender{Session: s, path: s.ChatPath(), system: []any{tn.System("You are an assistant.")}}
}

func (c *resender) request(messages ...any) tn.Response {
	return c.Do(http.MethodPost, c.path, c.With("messages", slices.Concat(c.system, messages)).Fields, c.Headers...)
}

// send makes messages the history, with their reply.
func (c *resender) send(messages ...any) tn.Response {
	c.T.Helper()
	reply := c.request(messages...).OK()
	c.history = append(slices.Clone(messages), reply.Get("choices.0.message").Value())
	c.Key = keyOf(c.T, reply)
	return reply
}

func (c *resender) add(messages ...any) tn.Response {
	c.T.Helper()
	return c.send(slices.Concat(c.history, messages)...)
}

func (c *resender) say(texts ...string) (reply tn.Response) {
	c.T.Helper()
	for _, text := range texts {
		reply = c.add(tn.User(text))
	}
	return reply
}

// as returns a client with another system prompt and no history, on the same URL.
func (c *resender) as(system string) *resender {
	return &resender{Session: c.Session, path: c.path, system: []any{tn.System(system)}}
}

func (c *resender) withTools(names ...string) *resender {
	var tools []tn.Object
	for _, name := range names {
		tools = append(tools, tn.Object{"type": "function", "function": tn.Object{"name": name}})
	}
	c.Session = c.With("tools", tools)
	return c
}

// assertSentAsIs requires the model's latest request to be the client's.
func (c *resender) assertSentAsIs(g *tn.Gateway) {
	c.T.Helper()
	want, err := json.Marshal(c.With("messages", slices.Concat(c.system, c.history[:len(c.history)-1])).Fields)
	require.NoError(c.T, err)
	assert.JSONEq(c.T, string(want), string(lastTurnCall(g).Body))
}

func contentsOf(messages []any) (texts []string) {
	for _, m := range messages {
		text, _ := json.Marshal(m)
		texts = append(texts, gjson.GetBytes(text, "content").String())
	}
	return texts
}

// echoing replies "re:" and the first word of the last message, and calls the tool that
// follows the word "call".
func echoing(c *testmodel.Call) testmodel.Response {
	words := append(strings.Fields(c.LastText()), "", "")
	switch {
	case c.Summary:
		return testmodel.Default(c)
	case words[0] == "call":
		task := strings.Join(words[2:len(words)-2], " ")
		return testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: words[1], Arguments: fmt.Sprintf(`{"task":%q}`, task)}}}
	}
	return testmodel.Response{Text: "re:" + words[0]}
}

func startEchoing(t *testing.T, flags ...string) *tn.Gateway {
	g := tn.Start(t, tn.Options{Flags: flags, Model: testmodel.Config{Respond: echoing, AnyOrder: true}})
	t.Cleanup(func() {
		if !t.Failed() {
			assertNoneRejected(t, g)
		}
	})
	return g
}

func callID(reply tn.Response) string { return reply.Get("choices.0.message.tool_calls.0.id").Str }

func logBytes(s tn.Session) int { return len(s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body) }

func TestAClientsOwnCompactionIsACompaction(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	c.say("u1", "u2", "u3")
	c.send(tn.User("A summary."), c.history[4], c.history[5], tn.User("u4"))
	c.assertSentAsIs(g)
	c.say("u5")
	c.assertSentAsIs(g)
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3 u4 re:u4 u5 re:u5"), c.Texts())
	assert.Empty(t, c.Events("session.branched"))

	state := c.State()
	assert.Equal(t, "A summary.", state.Get("context.summary").Str)
	assert.EqualValues(t, 4, state.Get("context.summarised").Int())
	assert.Equal(t, []string{"", "", "", "true", ""}, column(c.List(c.Path("/prompts")), "view.compacted"))
	assert.Subset(t, column(c.List(c.Path("/timeline")), "type"), []string{"view.changed", "compaction.recorded"})
	assert.Equal(t, "u1", c.List(c.Path("/search?q=u1"))[0].Get("text").Str)

	c.request(tn.User("u6")).OK() // one that sends only what is new goes on from the same view
	assert.Equal(t, strings.Split("A summary.,u3,re:u3,u4,re:u4,u5,re:u5,u6", ","), sentTexts(lastTurnCall(g))[1:])
	assert.Len(t, replayed(t, fetch(g, c.Path("/export")).Body), 6)
}

func TestAClientsCompactionReplacesTheGatewaysSummaryUntilItIsUndone(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--context-window=4000")
	c := resending(g.Session("s"))
	for i := 0; len(summaryCalls(g)) == 0; i++ {
		c.say(padded(fmt.Sprint("u", i), 400))
	}
	whole, summaries := c.history, len(summaryCalls(g))
	c.send(whole[0], tn.User("A summary."), whole[len(whole)-2], whole[len(whole)-1], tn.User("next"))
	c.assertSentAsIs(g)

	c.send(append(slices.Clone(whole), tn.User("other"))...)
	assert.Contains(t, sentText(lastTurnCall(g)), "<summary>")
	assert.Len(t, summaryCalls(g), summaries)
}

func TestTheGatewaySummarisesAClientsSummaryAndNotWhatItStandsFor(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--context-window=4000")
	c := resending(g.Session("s"))
	c.say("early", "u2")
	c.send(tn.User("The client's summary."), c.history[2], c.history[3], tn.User("u3"))
	for i := 0; len(summaryCalls(g)) == 0; i++ {
		c.say(padded(fmt.Sprint("long", i), 400))
	}
	assert.Contains(t, summaryCalls(g)[0].LastText(), "The client's summary.")
	assert.NotContains(t, summaryCalls(g)[0].LastText(), "early")
	assert.NotContains(t, sentText(lastTurnCall(g)), "The client's summary.")
	assertReproducible(t, g)
}

func TestASummaryMadeWithoutDroppedMessagesDoesNotHideThemOnceTheyAreBack(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	c.say("u1", "middle", padded("u3", 200), padded("u4", 200))
	whole := c.history
	c.send(slices.Concat(whole[:2], whole[4:], []any{tn.User("u5")})...)
	compactNow(t, c.Session)
	c.send(slices.Concat(whole, c.history[6:], []any{tn.User("u6")})...)
	c.assertSentAsIs(g)
}

func TestAReminderThatLastsOneTurnIsNoBranch(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	question := padded("u1", 2000)
	for name, first := range map[string][]any{
		"in the text":    {tn.User(question + "\nToday is Monday.")},
		"as its own one": {tn.User("Today is Monday."), tn.User(question)},
	} {
		c := resending(g.Session(name))
		reply := c.send(first...)
		before := logBytes(c.Session)
		c.send(tn.User(question), tn.Assistant(reply.Text()), tn.User("u2"))
		c.assertSentAsIs(g)
		assert.Empty(t, c.Events("session.branched"), name)
		assert.Equal(t, append(contentsOf(first), "re:u1", "u2", "re:u2"), c.Texts(), name)
		assert.Less(t, logBytes(c.Session)-before, len(question)/2, "nothing is stored again")
	}
}

func TestATitleRequestIsInNeitherPromptNorTranscript(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	for _, order := range []string{"before", "after", "both"} {
		c := resending(g.Session(order))
		if order != "after" {
			c.as("Give titles.").say("Title: u1")
		}
		c.say("u1")
		if order != "before" {
			c.as("Give titles.").say("Title: u1")
		}
		c.say("u2")
		c.assertSentAsIs(g)
		assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2"), c.Texts(), order)
	}
}

func TestAnEditedFirstMessageReplacesTheOld(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	c.send(tn.User("Rome"))
	c.send(tn.User("Oslo"))
	c.say("u2")
	c.assertSentAsIs(g)
	assert.Equal(t, strings.Fields("Oslo re:Oslo u2 re:u2"), c.Texts())
}

func TestSideCallsCostNoSummaryAndNoTranscript(t *testing.T) {
	t.Parallel()
	summariesOf := func(mode string, sideCalls bool) int {
		g := startEchoing(t, "--context-window=4000", "--sync=periodic")
		c := resending(g.Session("s").WithHeader("X-Session-History", mode))
		for i := range 40 {
			if c.say(padded(fmt.Sprint("u", i), 400)); sideCalls {
				side := c.as("Give tags.")
				if side.say(fmt.Sprint("Tags ", i)); i > 0 {
					side.assertSentAsIs(g)
				}
			}
		}
		assert.Equal(t, contentsOf(c.history), c.Texts())
		assert.Len(t, c.history, 80)
		if sideCalls {
			assert.GreaterOrEqual(t, strings.Count(fmt.Sprint(column(c.List(c.Path("/prompts")), "purpose")), "side"), 39)
			assertReproducible(t, g)
		}
		return len(summaryCalls(g))
	}
	alone := summariesOf("", false)
	require.Greater(t, alone, 5)
	assert.Equal(t, alone, summariesOf("", true))
	assert.Equal(t, alone, summariesOf("full", true))
}

func TestASideCallWaitsForNoTurn(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	c.say("u1", "u2")
	held := newLatch()
	g.Model.SetRespond(func(call *testmodel.Call) testmodel.Response {
		if call.LastText() == "u3" {
			held.wait(call.Context)
		}
		return echoing(call)
	})
	turn := inBackground(func() tn.Response { return c.request(append(slices.Clone(c.history), tn.User("u3"))...) })
	held.await(g)
	side := c.as("Give titles.")
	side.Session = side.With("stream", true).Keyed("title")
	reply := side.request(tn.User("Title")).OK()
	assert.Equal(t, "re:Title", reply.Text())
	assert.Equal(t, "true", reply.Header.Get("X-Side-Call"))
	held.open()
	(<-turn).OK()

	again := side.request(tn.User("Title")).OK()
	assert.Equal(t, "true", again.Header.Get("Idempotent-Replayed"))
	assert.Equal(t, "re:Title", again.Text())
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3"), c.Texts())
}

func TestASideCallWithTheWholeHistoryIsFittedAndNotStoredAgain(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--context-window=4000"}, Model: testmodel.Config{Respond: echoing, Window: 4000}})
	c := resending(g.Session("s")).withTools("read", "write")
	for i := range 15 {
		c.say(padded(fmt.Sprint("u", i), 400))
		before := logBytes(c.Session)
		memory := c.as("Keep notes.").withTools("write")
		memory.send(append(slices.Clone(c.history), tn.User("Remember"))...)
		assert.Less(t, logBytes(c.Session)-before, 2500)
		if i < 5 {
			memory.assertSentAsIs(g)
		}
	}
	assert.Contains(t, sentText(lastTurnCall(g)), "<summary>")
	assert.Equal(t, contentsOf(c.history), c.Texts())
	assertNoneRejected(t, g)
	assertReproducible(t, g)
}

func TestWhatLookedLikeASideCallJoinsTheTranscriptIfTheClientGoesOnFromIt(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s")).withTools("read", "write")
	c.say("u1", "u2")
	c.system = []any{tn.System("Only plan.")}
	c.withTools("read").say("u3", "u4")
	c.assertSentAsIs(g)
	assert.Equal(t, contentsOf(c.history), c.Texts())

	// This one goes over to sending only what is new.
	reply := c.as("Quite another prompt.").request(tn.User("call read it")).OK()
	c.Chat(tn.Result(callID(reply), "done")).OK()
	assert.Equal(t, append(contentsOf(c.history), "call read it", "", "done", "re:done"), c.Texts())
}

func TestSubagentsOnTheirParentsKeySeeOnlyWhatTheySent(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	parent := resending(g.Session("s")).withTools("task")
	task := parent.say("call task call read the first file")
	children := []*resender{parent.as("You explore.").withTools("read"), parent.as("You explore.").withTools("read")}
	calls := make([]string, len(children))
	for i, child := range children {
		calls[i] = callID(child.say([]string{"call read the first file", "call read another"}[i]))
		child.assertSentAsIs(g)
	}
	for round := range 2 {
		for i, child := range children {
			calls[i] = callID(child.add(tn.Result(calls[i], []string{"call read more", fmt.Sprint("found", i)}[round])))
			child.assertSentAsIs(g)
		}
	}
	parent.add(tn.Result(callID(task), "done"))
	parent.assertSentAsIs(g)
	for _, c := range append(children, parent) {
		assert.Equal(t, contentsOf(c.history), c.Texts())
	}
	assert.Equal(t, "s", children[1].State().Get("parentKey").Str)
	assert.Equal(t, []string{"completed", "completed"}, column(parent.List(parent.Path("/subagents")), "reason"))
	assert.Empty(t, parent.Events("session.branched"))
}

func TestBlankedToolResultsVoidNoSummary(t *testing.T) {
	t.Parallel()
	run := func(blanks bool) (summaries, size int) {
		g := startEchoing(t, "--context-window=8000", "--sync=periodic")
		c := resending(g.Session("s"))
		for i := range 45 {
			if old := 4*(i-10) + 2; blanks && old > 0 {
				c.history[old] = tn.Result(c.history[old].(tn.Object)["tool_call_id"].(string), "[cleared]")
			}
			c.add(tn.Result(callID(c.say("call read it")), padded("page", 300)))
			if len(summaryCalls(g)) == 0 {
				c.assertSentAsIs(g)
			}
		}
		assert.Empty(t, c.Events("session.branched"))
		assert.NotContains(t, c.Texts(), "[cleared]")
		assertReproducible(t, g)
		return len(summaryCalls(g)), logBytes(c.Session)
	}
	summaries, size := run(false)
	blankedSummaries, blankedSize := run(true)
	require.Greater(t, summaries, 1)
	assert.LessOrEqual(t, blankedSummaries, summaries)
	assert.Less(t, blankedSize-size, 35*600)
}

func TestADroppedMiddleStaysInTheTranscript(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	for i := range 20 {
		c.say(fmt.Sprint("u", i))
	}
	whole := contentsOf(c.history)
	c.send(slices.Concat(c.history[:1], c.history[35:], []any{tn.User("next")})...)
	c.assertSentAsIs(g)
	assert.Equal(t, append(whole, "next", "re:next"), c.Texts())
	prompts := c.List(c.Path("/prompts"))
	assert.Equal(t, "dropped", fetch(g, c.Path("/prompts/"+prompts[20].Get("id").Str+"/sources")).OK().Get("omitted.0.fate").Str)

	c.request(tn.User("only this")).OK() // a client that mixes the ways has its whole context
	assert.Len(t, lastTurnCall(g).Messages, 44)
}

func TestATailThatBeginsWithTheSessionsFirstWordsIsATail(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s"))
	for i := range 20 {
		c.say([]string{"continue", fmt.Sprint("u", i)}[i%2])
	}
	whole := contentsOf(c.history)
	c.send(c.history[36:39]...)
	assert.Equal(t, whole, c.Texts())
	assert.Equal(t, whole[:39], sentTexts(lastTurnCall(g))[1:])
}

func TestArgumentsEchoedWithDefaultsKeepSignedThinking(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	s := thinkingSession(g)
	scriptTurns(g, callingTools("toolu_1"))
	s.Say("Read.")
	echo := tn.Calls("toolu_1")
	echo["tool_calls"].([]tn.Object)[0]["function"] = tn.Object{"name": "read", "arguments": `{"limit":100}`}
	s.Chat(tn.User("Read."), echo, tn.Result("toolu_1", "one")).OK()
	assert.Empty(t, s.Events("session.branched"))
	assert.Equal(t, 1, thoughtsSent(g))
	assert.Contains(t, string(lastTurnCall(g).Body), `"input":{"limit":100}`)
	assertNoneRejected(t, g)
	assertReproducible(t, g)
}

func TestSystemMessagesStayInPlace(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--context-window=4000")
	c := resending(g.Session("s"))
	c.say("u1")
	c.add(tn.System("Plan only."), tn.User("u2"))
	c.assertSentAsIs(g)
	c.add(tn.User("u3"), tn.Object{"role": "developer", "name": "ide", "content": []tn.Object{{"type": "text", "text": "Last."}}})
	c.assertSentAsIs(g)
	assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:Last."), c.Texts())

	for i := range 60 { // more than the window holds
		c.add(tn.System(padded(fmt.Sprint("Reminder", i), 150)), tn.User(padded("more", 200)))
	}
	call := lastTurnCall(g)
	assert.Equal(t, []string{"system", "user"}, []string{call.Messages[len(call.Messages)-2].Role, call.Messages[len(call.Messages)-1].Role})
	assert.Contains(t, sentText(call), "Plan only.", "an instruction outlasts the summary of its place")
	assertReproducible(t, g)
}

func TestALateSystemMessageIsValidOnEveryBackend(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	messages := []any{tn.System("First."), tn.User("u1"), tn.Assistant("a1"), tn.System("Plan only."), tn.User("u2")}
	g.Session("s").With("model", thinkingSession(g).Fields["model"]).Chat(messages...).OK()
	body := string(lastTurnCall(g).Body)
	assert.Less(t, strings.Index(body, "a1"), strings.Index(body, "Plan only."))
	assertNoneRejected(t, g)
}

// stopInMidReply sends a streamed request, and leaves once it has seen the reply's first text.
func stopInMidReply(g *tn.Gateway, c *resender, messages ...any) (seen string) {
	g.Model.SetRespond(func(call *testmodel.Call) testmodel.Response {
		return testmodel.Response{Text: "Once upon a time there was a long story.", Between: func(sent int) {
			if sent == 2 {
				<-call.Context.Done()
			}
		}}
	})
	defer g.Model.SetRespond(echoing)
	ctx, stop := context.WithCancel(g.T.Context())
	defer stop()
	resp, err := c.Open(ctx, http.MethodPost, c.path, c.With("stream", true).With("messages", slices.Concat(c.system, messages)).Fields, c.Headers...)
	require.NoError(g.T, err)
	defer resp.Body.Close()
	for lines := bufio.NewScanner(resp.Body); seen == "" && lines.Scan(); {
		seen = tn.Response{Body: lines.Text()}.Text()
	}
	require.NotEmpty(g.T, seen)
	return seen
}

func TestT6_AStoppedReplyIsAcceptedWhenTheClientGoesOn(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	for name, c := range map[string]struct{ next, prompt, transcript string }{
		"only what is new":         {"shorter", "u1 re:u1 story SEEN shorter", "u1 re:u1 story SEEN shorter"},
		"with the partial reply":   {"u1 re:u1 story SEEN shorter", "u1 re:u1 story SEEN shorter", "u1 re:u1 story SEEN shorter"},
		"without the partial":      {"u1 re:u1 story shorter", "u1 re:u1 story shorter", "u1 re:u1 story SEEN shorter"},
		"a retry":                  {"story", "u1 re:u1 story", "u1 re:u1 story"},
		"a retry with the history": {"u1 re:u1 story", "u1 re:u1 story", "u1 re:u1 story"},
		"an edit":                  {"u1 re:u1 other", "u1 re:u1 other", "u1 re:u1 other"},
	} {
		client := resending(g.Session(name))
		client.say("u1")
		seen := stopInMidReply(g, client, tn.User("story"))
		messages := func(words string) (list []any) {
			for word := range strings.FieldsSeq(words) {
				if word == "SEEN" || strings.HasPrefix(word, "re:") {
					list = append(list, tn.Assistant(strings.Replace(word, "SEEN", seen, 1)))
				} else {
					list = append(list, tn.User(word))
				}
			}
			return list
		}
		reply := client.send(messages(c.next)...)
		assert.Equal(t, contentsOf(messages(c.prompt)), sentTexts(lastTurnCall(g))[1:], name)
		assert.Equal(t, append(contentsOf(messages(c.transcript)), reply.Text()), client.Texts(), name)
		assert.Equal(t, strings.Contains(c.transcript, "SEEN"), slices.Contains(column(client.Events("turn.committed"), "data.reason"), "aborted"), name)
	}

	client := resending(g.Session("in a tool loop"))
	seen := stopInMidReply(g, client, tn.Result(callID(client.say("call read it")), "page"))
	client.send(tn.User("shorter"))
	assert.Equal(t, []string{"call read it", "", "page", seen, "shorter"}, sentTexts(lastTurnCall(g))[1:])
	assertReproducible(t, g)
}

func TestAKeyedStreamThatIsRetriedAfterAnotherTurnIsStoredOnce(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	keyed, other := resending(g.Session("s")), resending(g.Session("s"))
	keyed.Headers = append(slices.Clone(keyed.Headers), "Idempotency-Key", "1")
	stopInMidReply(g, keyed, tn.User("story"))
	other.send(tn.User("between"))
	keyed.send(tn.User("story"))
	assert.Equal(t, []string{"between", "re:between", "story", "re:story"}, other.Texts())
}

func TestAnSDKsAutomaticRetryIsStoredOnce(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	for name, c := range map[string]*resender{"keyed": resending(g.Session("s")), "found": onAuto(g)} {
		retrying := *c
		retrying.Session = c.WithHeader("X-Stainless-Retry-Count", "1")
		for _, text := range []string{name, "continue", "continue"} {
			first, calls := c.say(text), len(g.Model.Calls())
			again := retrying.request(c.history[:len(c.history)-1]...).OK()
			assert.Equal(t, first.Body, again.Body)
			assert.Len(t, g.Model.Calls(), calls)
		}
		// The first attempt of this one never arrived.
		retrying.history = c.history
		retrying.say("continue")
		assert.Equal(t, contentsOf(retrying.history), c.Texts())
	}
	assert.Len(t, g.List("/api/v1/sessions"), 2)
}

func TestAPrefillIsContinued(t *testing.T) {
	t.Parallel()
	g := startEchoing(t)
	c := resending(g.Session("s").Keyed("once"))
	scriptTurns(g, testmodel.Response{Text: " is 42."}, testmodel.Response{Text: "Yes."})
	first := c.send(tn.User("u1"), tn.Assistant("The answer"))
	c.assertSentAsIs(g)
	assert.Equal(t, " is 42.", first.Text())
	assert.Equal(t, first.Body, c.request(tn.User("u1"), tn.Assistant("The answer")).Body)

	c.Headers = nil
	c.send(tn.User("u1"), tn.Assistant("The answer is 42."), tn.User("Sure?"))
	assert.Equal(t, []string{"u1", "The answer is 42.", "Sure?", "Yes."}, c.Texts())
	assert.Empty(t, c.Events("session.branched"))
	assertReproducible(t, g)
}

func TestAPrefillEndsAnAnthropicPrompt(t *testing.T) {
	t.Parallel()
	g, _ := startAnthropic(t)
	g.Session("s").With("model", thinkingSession(g).Fields["model"]).Chat(tn.User("u1"), tn.Assistant("The answer "))
	last := gjson.GetBytes(lastTurnCall(g).Body, "messages.@reverse.0")
	assert.Equal(t, []string{"assistant", "The answer"}, []string{last.Get("role").Str, last.Get("content.0.text").Str})
}

func TestAHistoryPastTheByteLimitIsToldThatItsContextIsTooLong(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--max-request-bytes=1MiB", "--max-messages=50", "--idle-flush=1h")
	c := resending(g.Session("s"))
	c.say("u1")
	before := logBytes(c.Session)
	for limit, history := range map[string][]any{"max-request-bytes": exchanges("m", 20, 30_000), "max-messages": exchanges("m", 30, 1)} {
		reply := c.request(append(history, tn.User("/compact"))...).Refused(http.StatusBadRequest, limit, "exceeds the context window")
		assert.Equal(t, "context_length_exceeded", reply.Get("error.code").Str)
	}
	c.request(tn.User(padded("one", 300_000))).Refused(http.StatusRequestEntityTooLarge, "max-request-bytes")
	assert.Equal(t, before, logBytes(c.Session))
}

func TestGoingBackToABranchFindsItsSummaryAgain(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--context-window=4000")
	c := resending(g.Session("s"))
	for i := 0; len(summaryCalls(g)) == 0; i++ {
		c.say(padded(fmt.Sprint("u", i), 400))
	}
	long, summaries := c.history, len(summaryCalls(g))
	ids := column(c.List(c.Path("/messages")), "id")
	c.send(long[0], long[1], tn.User("another way"))
	c.assertSentAsIs(g)
	c.send(append(slices.Clone(long), tn.User("back"))...)
	assert.Len(t, summaryCalls(g), summaries)
	assert.Equal(t, ids, column(c.List(c.Path("/messages")), "id")[:len(ids)])
}

func TestAWholeHistoryReachesTheModelAsItWasSent(t *testing.T) {
	t.Parallel()
	g := startEchoing(t, "--idle-flush=1h")
	var turn atomic.Int32
	g.Model.SetRespond(func(*testmodel.Call) testmodel.Response {
		return testmodel.Response{Message: json.RawMessage(fmt.Sprintf(`{"role":"assistant","content":null,"reasoning_content":"Hm.","refusal":null,"annotations":[],`+
			`"tool_calls":[{"id":"c%d","type":"function","function":{"name":"read","arguments":"{\"a\": 1}"}}]}`, turn.Add(1)))}
	})
	marked := func(text string) tn.Object {
		return tn.Object{"role": "user", "x": 1, "content": []tn.Object{{"type": "text", "text": text, "cache_control": tn.Object{"type": "ephemeral"}}}}
	}
	c := resending(g.Session("s").With("unknown", tn.Object{"a": nil}))
	c.send(marked("u1"))
	c.assertSentAsIs(g)
	c.add(tn.Result("c1", "kept as the SDK gave it"))
	c.assertSentAsIs(g)

	frames := c.State().Get("frames").Int()
	c.history[0] = tn.User("u1") // the marker has moved on
	c.history[3] = json.RawMessage(`{"role":"assistant","tool_calls":[{"index":0,"id":"c2","type":"function","function":{"name":"read","arguments":"{\"a\":1}"}}]}`)
	c.add(tn.Result("c2", "with no reasoning and no content"))
	c.assertSentAsIs(g)
	assert.EqualValues(t, frames+2, c.State().Get("frames").Int(), "spelling costs no write")
	assert.Empty(t, c.Events("session.branched"))
	assertReproducible(t, g)
}
