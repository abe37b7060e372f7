package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func replyWith(g *tn.Gateway, f func(string) string) {
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response { return testmodel.Response{Text: f(c.LastText())} })
}

func TestAReplyEchoedWithoutItsThinkingIsTheSameReply(t *testing.T) {
	for name, affix := range map[string][2]string{"think": {"<think>\nLet me think about it.\n</think>\n", ""}, "whitespace": {"\n\n", "\n"}} {
		t.Run(name, func(t *testing.T) {
			g := startEchoing(t, "--sync=periodic")
			answer := func(q string) string { return padded("The answer to "+q, 30) }
			replyWith(g, func(q string) string { return affix[0] + answer(q) + affix[1] })
			c, k := onAuto(g), resending(g.Session("k"))
			for i := range 6 {
				for _, c := range []*resender{c, k} {
					q := fmt.Sprint("question ", i)
					c.say(q)
					c.history[len(c.history)-1] = tn.Assistant(answer(q))
				}
			}
			assert.Len(t, sessionKeys(g), 2)
			assert.Zero(t, len(k.Events("session.branched")), "branches under a key")
		})
	}
}

func TestAnEditAfterAnAddedOpeningKeepsTheOpening(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for name, c := range map[string]*resender{"key": resending(g.Session("s")), "id": onAuto(g, "X-Session-Id", "1")} {
		c.say("u1")
		c.send(tn.User("FILE"), c.history[0], c.history[1], tn.User("u2"))
		c.send(tn.User("FILE"), tn.User("edited"))
		assert.Equal(t, []string{"FILE", "edited"}, sentTexts(lastTurnCall(g))[1:], name)
	}
}

func TestASummaryWithNoTailKeepsTheTranscriptOfAnIdentifiedClient(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := onAuto(g, "X-Session-Id", "1")
	c.say("u1", "u2", "u3")
	c.send(tn.User("A summary from another model."), tn.User("u4"))
	c.say("u5")
	assert.Contains(t, c.Texts(), "u1")
}

func TestASummaryInTheSystemPromptIsACompaction(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for name, c := range map[string]*resender{"key": resending(g.Session("s")), "id": onAuto(g, "X-Session-Id", "1")} {
		c.say("u1", "u2", "u3")
		const summary = "The user asked for u1, u2 and u3, and got them all."
		scriptTurns(g, testmodel.Response{Text: summary})
		c.as("You summarise.").say("Summarise u1 u2 u3")
		g.Model.SetRespond(echoing)
		c.system = append(c.system, tn.System("Summary of the conversation so far: "+summary))
		c.send(tn.User("u4"))
		c.say("u5")
		assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3 u4 re:u4 u5 re:u5"), c.Texts(), name)
	}
}

func TestASlidingWindowDoesNotGoBackToAnOldRepeat(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for name, c := range map[string]*resender{"auto": onAuto(g), "id": onAuto(g, "X-Session-Id", "1"), "key": resending(g.Session("s"))} {
		words := strings.Fields(name + " yes next a b c d e f g yes next")
		for _, w := range words {
			c.history = c.history[max(0, len(c.history)-2):]
			c.say(w)
		}
		assert.Len(t, c.Texts(), 2*len(words), name)
	}
}

func TestContinuingTheFirstReplyDoesNotRepeatItsQuestion(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := resending(g.Session("s"))
	c.say("u1")
	c.send(c.history...)
	assert.Equal(t, []string{"u1", "re:u1"}, sentTexts(lastTurnCall(g))[1:])
	a := onAuto(g)
	a.say("u1")
	key := a.Key
	a.send(a.history...)
	assert.Equal(t, key, a.Key)
}

func TestAPlanStaysSmallWhenTheFirstMessageKeepsChanging(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := resending(g.Session("s"))
	var cost []int
	for i := range 201 {
		if i > 0 {
			c.history[0] = tn.User(fmt.Sprint("u0 and the time is ", i))
		}
		before := 0
		if i%50 == 10 || i == 200 {
			before = logBytes(c.Session)
		}
		c.add(tn.User(fmt.Sprint("u", i)), tn.System("Be brief."))
		if before > 0 {
			cost = append(cost, logBytes(c.Session)-before)
		}
	}
	assert.Less(t, cost[len(cost)-1], 2*cost[0], "%v", cost)
}

func TestAPlanStaysSmallWhenMessagesKeepBeingDropped(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := resending(g.Session("s"))
	var cost []int
	for i := range 201 {
		if i > 0 {
			c.history = slices.Delete(c.history, len(c.history)-3, len(c.history)-2)
			c.history[0] = tn.User(fmt.Sprint("u0 and the time is ", i))
		}
		before := 0
		if i%50 == 10 || i == 200 {
			before = logBytes(c.Session)
		}
		c.add(tn.User(fmt.Sprint("context", i)), tn.User(fmt.Sprint("u", i)))
		if before > 0 {
			cost = append(cost, logBytes(c.Session)-before)
		}
	}
	assert.Less(t, cost[len(cost)-1], 2*cost[0], "%v", cost)
}

func TestEveryKindOfViewLeavesTheWholeTranscript(t *testing.T) {
	g := tn.Start(t, tn.Options{Flags: []string{"--sync=periodic"}, Model: testmodel.Config{AnyOrder: true}})
	lastUser := func(h []any) int {
		for i := len(h) - 1; ; i-- {
			if roleOf(h[i]) == "user" {
				return i
			}
		}
	}
	text := func(m any) string { return contentsOf([]any{m})[0] }
	views := map[string]func(h []any) []any{
		"plain": func(h []any) []any { return h },
		"rag": func(h []any) []any {
			i := lastUser(h)
			h[i] = tn.User("Context: blah\n" + text(h[i]))
			return h
		},
		"window": func(h []any) []any {
			if i := lastUser(h); i > 0 {
				return h[lastUser(h[:i]):]
			}
			return h
		},
		"firstwindow": func(h []any) []any {
			if i := lastUser(h); i > 0 && lastUser(h[:i]) > 0 {
				return append(h[:1], h[lastUser(h[:i]):]...)
			}
			return h
		},
		"firstlast2": func(h []any) []any {
			if i := len(h) - 2; i > 0 {
				return append(h[:1], h[i:]...)
			}
			return h
		},
		"blank": func(h []any) []any {
			for i, m := range h[:len(h)-1] {
				if roleOf(m) == "tool" {
					h[i] = tn.Result(m.(tn.Object)["tool_call_id"].(string), "[cleared]")
				}
			}
			return h
		},
		"prune": func(h []any) []any {
			i := lastUser(h)
			tail := slices.Clone(h[i:])
			return append(slices.DeleteFunc(h[:i], func(m any) bool { return roleOf(m) == "tool" || m.(tn.Object)["tool_calls"] != nil }), tail...)
		},
	}
	run := 0
	for name, view := range views {
		for _, mode := range []string{"key", "auto", "id"} {
			for _, kind := range []string{"unique", "constant", "poll"} {
				for _, regen := range []bool{false, true} {
					if name == "firstlast2" && kind == "poll" && regen {
						continue // byte for byte, that regenerate is also the next poll
					}
					run++
					c := map[string]*resender{"key": resending(g.Session(fmt.Sprint("k", run))), "auto": onAuto(g), "id": onAuto(g, "X-Session-Id", fmt.Sprint(run))}[mode]
					c.withTools("read")
					var h []any
					n, keys := 0, map[string]bool{}
					step := func(call bool) tn.Response {
						n++
						r := testmodel.Response{Text: fmt.Sprint("answer ", run, " ", n)}
						id, args := fmt.Sprint("c", run, "_", n), fmt.Sprintf(`{"n":%d}`, n)
						if kind != "unique" {
							r.Text, id = fmt.Sprint("OK", run), fmt.Sprint("call_", run)
						}
						if kind == "poll" {
							args = "{}"
						}
						if call {
							r = testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: id, Name: "read", Arguments: args}}}
						}
						g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return r })
						reply := c.send(view(slices.Clone(h))...)
						if regen && len(h) > 2 && n%4 == 0 {
							reply = c.send(view(slices.Clone(h))...)
						}
						keys[c.Key] = true
						h = append(h, reply.Get("choices.0.message").Value())
						return reply
					}
					for i := range 5 {
						h = append(h, tn.User(fmt.Sprint("q", run, ".", i)))
						for range (i + 1) % 3 {
							id := callID(step(true))
							h = append(h, tn.Result(id, fmt.Sprint("r", run, ".", n)))
						}
						step(false)
					}
					got := strings.ReplaceAll(strings.Join(c.Texts(), "|"), "Context: blah\n", "")
					if want := strings.Join(contentsOf(h), "|"); got != want || len(keys) > 1 {
						t.Errorf("%s %s %s regen=%v sessions=%d want %d got %d: %s", name, mode, kind, regen, len(keys), len(h), len(c.Texts()), got)
					}
				}
			}
		}
	}
	assertNoneRejected(t, g)
}

func TestAnInstructionBeforeAClientsSummaryStays(t *testing.T) {
	g := startEchoing(t, "--sync=periodic", "--context-window=4000")
	c := resending(g.Session("s"))
	c.send(tn.User("u1"), tn.System(padded("Rules", 300)), tn.User("go"))
	c.say("u2", "u3")
	h := c.history
	c.send(h[0], h[1], h[2], tn.User("A summary."), h[6], h[7], tn.User("u4"))
	c.say("u5")
	assert.Contains(t, sentText(lastTurnCall(g)), "Rules")
}

func TestASummaryOfAPrefixKeepsTheReplyAfterIt(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for name, c := range map[string]*resender{"key": resending(g.Session("s")), "id": onAuto(g, "X-Session-Id", "1"), "auto": onAuto(g)} {
		c.say("u1", "u2", "u3")
		h, key := c.history, c.Key
		c.send(append(slices.Clone(h[:5]), tn.User("Summarise the above"))...)
		c.send(tn.User("Summary: re:Summarise"), h[5], tn.User("u4"))
		assert.Equal(t, key, c.Key)
		assert.Equal(t, strings.Fields("u1 re:u1 u2 re:u2 u3 re:u3 u4 re:u4"), c.Texts(), name)
	}
}

func TestGoingBackToABranchKeepsItsRewrites(t *testing.T) {
	e := newRecorder()
	g := serve(t, e, "--sync=periodic")
	g.Model.SetRespond(echoing)
	c := resending(g.Session("s"))
	c.say("u1", "secret")
	id := entryIDs(c.Session)[3]
	e.on("afterTurn", func(ctx context.Context, call recorded, _ any) error {
		_, err := call.Runtime.RewriteTranscriptEntries(ctx, replace(id, engine.NewMessage(engine.RoleAssistant, "[redacted]")))
		assert.NoError(t, err)
		return nil
	})
	c.say("u3")
	g.Eventually("rewritten", func() bool { return slices.Contains(c.Texts(), "[redacted]") })
	e.on("afterTurn", nil)
	h := c.history
	c.send(h[0], h[1], tn.User("other"))
	c.send(h[0], h[1], h[2], h[3], tn.User("back"))
	assert.Contains(t, c.Texts(), "[redacted]")
	assertReproducible(t, g)
}

func TestAStoppedRegenerateJoinsTheTranscript(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	for name, c := range map[string]*resender{"key": resending(g.Session("s")), "auto": onAuto(g)} {
		c.say("u1", "u2")
		h := slices.Clone(c.history[:3])
		seen := stopInMidReply(g, c, h...)
		c.send(append(h, tn.Assistant(seen), tn.User("u3"))...)
		assert.Equal(t, contentsOf(c.history), c.Texts(), name)
	}
	c := g.Session("d")
	c.Say("u1")
	r := resending(c)
	stopInMidReply(g, r, tn.User("story"))
	stopInMidReply(g, r, tn.User("shorter"))
	r.send(tn.User("thanks"))
	assert.Len(t, c.Texts(), 8)
}

func TestACallThatWasTakenForATurnIsListedAsASideCallOnceThatShows(t *testing.T) {
	g := startEchoing(t, "--sync=periodic")
	c := onAuto(g, "X-Session-Id", "1")
	c.as("You write titles.").say("A title for u1")
	c.withTools("read").say("u1", "u2")
	const summary = "The user asked for u1 and u2, and got both."
	scriptTurns(g, testmodel.Response{Text: summary})
	c.say("Summarise")
	g.Model.SetRespond(echoing)
	c.send(tn.User("So far: "+summary), tn.User("u3"))
	assert.Equal(t, "[side turn turn side turn]", fmt.Sprint(column(c.List(c.Path("/prompts")), "purpose")))
}
