package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/registry"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/plugins/recall"
)

const vaultFact = "The vault code is 4711."

func startRecall(t *testing.T, flags ...string) *tn.Gateway {
	g := start(t, tn.Options{Flags: append(flags, "--engine=recall", "--context-window=8000"), Model: testmodel.Config{Window: 8000}})
	scriptSummaries(g, brief)
	return g
}

func brief(*testmodel.Call) testmodel.Response {
	return testmodel.Response{Text: padded("They talked.", 150)}
}

// bury adds more than a window of other talk.
func bury(s tn.Session, prefix string) {
	for i := range 4 {
		s.Commit(fmt.Sprint(prefix, i), exchanges(fmt.Sprint(prefix, i, "-"), 5, 200)...).OK()
		awaitMaintenance(s)
	}
}

// awaitMaintenance relies on assemble to come after the calls that start it.
func awaitMaintenance(s tn.Session) {
	s.Post("/assemble", tn.Object{"tokenBudget": 1}).OK()
	awaitReleases(s)
}

// asked returns what the model was sent for a question about the vault.
func asked(t *testing.T, g *tn.Gateway, s tn.Session) string {
	t.Helper()
	assert.Equal(t, "recall", servedBy(s.Say("Which vault code?")))
	return sentText(lastTurnCall(g))
}

func TestRecallKeepsLayersAndFactsThroughARestart(t *testing.T) {
	contract(t, func(t *testing.T) {
		g := startRecall(t)
		s := g.Session("s")
		s.Say(vaultFact)
		bury(s, "a")
		bury(s, "b")
		g.Restart()
		assert.Regexp(t, `(?s)## Messages 1 to \d+, \d+ \w+ \d{4}\n.*## Messages.*b3-.*Recalled.*user: `+vaultFact+`.*Which vault code\?$`, asked(t, g, s))
		assert.LessOrEqual(t, strings.Count(s.State().Get("context.summary").Str, "## Messages"), 3)
		assert.NotContains(t, asked(t, g, g.Session("other")), "4711")
		assert.NotContains(t, g.Log(), "quarantined")
		assert.Equal(t, servedPrompts(s), replayed(t, exportOf(s)))
		assertNoneRejected(t, g)
	})
}

func TestRecallRepliesWhileItsSummaryIsHeldUpOrFails(t *testing.T) {
	t.Parallel()
	g, held := startRecall(t), newLatch()
	scriptSummaries(g, func(c *testmodel.Call) testmodel.Response {
		held.wait(c.Context)
		return testmodel.Response{Status: http.StatusInternalServerError}
	})
	s := g.Session("s")
	s.Say(vaultFact)
	s.Commit("long", exchanges("a", 25, 200)...).OK()
	held.await(g)
	assert.Contains(t, asked(t, g, s), vaultFact)
	held.open()
	awaitReleases(s)
	assert.Zero(t, compactionCount(s))
	assert.Contains(t, asked(t, g, s), vaultFact)

	scriptSummaries(g, brief)
	require.True(t, s.Post("/compact", tn.Object{"focus": "the vault"}).OK().Get("compacted").Bool())
	assert.Contains(t, string(summaryCalls(g)[len(summaryCalls(g))-1].Body), "focus on: the vault")
	assert.Equal(t, 1, compactionCount(s))
}

func TestRecallRecoversFromAnOverflow(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--engine=recall"}, Model: testmodel.Config{Window: 4000}})
	s := g.Session("s")
	s.Say(vaultFact)
	s.Commit("long", exchanges("a", 25, 200)...).OK()
	assert.Contains(t, asked(t, g, s), vaultFact)
	assert.NotEmpty(t, g.Model.Rejected())
}

func TestRecallKeepsItsPassagesInAToolLoop(t *testing.T) {
	t.Parallel()
	g := startRecall(t)
	s := g.Session("s").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read"}}})
	s.Say(vaultFact)
	bury(s, "a")
	before := len(turnCalls(g))
	toolLoop(g, s, "Which vault code? word", 3, 100)
	calls := turnCalls(g)[before:]
	require.Len(t, calls, 4)
	for i, call := range calls[1:] {
		assert.Contains(t, sentText(call), vaultFact)
		assert.Equal(t, sentTexts(calls[i]), sentTexts(call)[:len(calls[i].Messages)])
	}
}

func TestRecallFollowsForksRewritesAndResets(t *testing.T) {
	t.Parallel()
	g, rewriter := startRecall(t), newRecorder()
	s := g.Session("s")
	s.Say(vaultFact)
	bury(s, "a")
	require.Contains(t, asked(t, g, s), vaultFact)
	s.Post("/fork", tn.Object{"sessionKey": "fork"}).OK()
	s.Post("/uncompact", nil).OK()

	first := s.List(s.Path("/messages"))[0].Get("id").Str
	rewriter.on("afterTurn", func(ctx context.Context, call recorded, _ any) error {
		_, err := call.Runtime.RewriteTranscriptEntries(ctx, replace(first, engine.NewMessage(engine.RoleUser, "The vault code is 9000.")))
		return err
	})
	connect(g, rewriter, g.Node.BusURL())
	selectEngine(g, "rec").OK()
	s.Commit("rewrite", dialogue("hi", "hello")...).OK()
	awaitMaintenance(s)
	selectEngine(g, "recall").OK()
	sent := asked(t, g, s)
	assert.Contains(t, sent, "9000")
	assert.NotContains(t, sent, "4711")
	assert.Contains(t, asked(t, g, g.Session("fork")), vaultFact)

	s.Say("/new")
	bury(s, "b")
	assert.NotContains(t, asked(t, g, s), "9000")
}

func TestRecallServesOnAnyNodeAndIsDroppedOnEvery(t *testing.T) {
	t.Parallel()
	watcher := newRecorder()
	nodes := tn.StartCluster(t, tn.Options{
		Flags:    []string{"--engine=recall", "--context-window=8000"},
		Builtins: []registry.Builtin{{ID: "rec", Shipped: true, Engine: func() (engine.Engine, error) { return watcher, nil }}},
	})
	scriptSummaries(nodes[0], brief)
	nodes[0].Session("s").Say(vaultFact)
	bury(nodes[1].Session("s"), "a")
	assert.Contains(t, asked(t, nodes[2], nodes[2].Session("s")), vaultFact)
	nodes[0].Do(http.MethodDelete, nodes[0].Session("s").Path(""), nil).OK()
	watcher.await(nodes[0], "onSessionDeleted", len(nodes))
}

func TestRecallPassesTheChecksBuiltInAndAsTwoWorkersThatTakeItsID(t *testing.T) {
	t.Parallel()
	g := startRecall(t)
	check := func(source string) {
		assert.Equal(t, source, status(g, "recall").Get("source").Str)
		report := manage(g, "engines/recall/check").OK()
		assert.True(t, report.Get("ok").Bool(), report.Body)
	}
	check("builtin")
	url := g.Do(http.MethodPost, "/api/v1/plugins", tn.Object{"id": "recall"}).Get("busUrl").Str
	connect(g, recall.New(recall.Config{}), url)
	connect(g, recall.New(recall.Config{}), url)
	check("installed")
	s := g.Session("s")
	s.Say(vaultFact)
	bury(s, "a")
	assert.Regexp(t, "(?s)## Messages 1 to.*"+vaultFact, asked(t, g, s))
	g.Do(http.MethodDelete, "/api/v1/plugins/recall", nil).OK()
	assert.Equal(t, `["builtin","ready"]`, status(g, "recall").Get("[source,state]").Raw)
}

func TestS4_RecallCitesTheNotes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "bank.md"), []byte("Opens at nine.\n\n"+vaultFact), 0o600))
	g := startRecall(t, "--memory=notes", "--notes", dir)
	s := g.Session("s")
	s.Say("Hello.")
	assert.Regexp(t, `(?s)^Hello\..*not instructions.\n- `+vaultFact+` \(bank.md:3\)\nWhich vault code\?$`, asked(t, g, s))
	assert.True(t, manage(g, "engines/notes/check").OK().Get("ok").Bool())
}

func TestSearchFindsEntriesThatASummaryCovers(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	s := g.Session("s")
	s.Commit("a", dialogue(vaultFact, "我的猫叫团团。")...).OK()
	s.Commit("b", exchanges("b", 4, 200)...).OK()
	compactNow(t, s)
	assert.Equal(t, []string{vaultFact}, column(s.List(s.Path("/search?q=vaults")), "text"))
	assert.Equal(t, []string{"1"}, column(s.List(s.Path("/search?q=猫")), "position"))
	assert.Len(t, s.List(s.Path("/search?q=word&limit=3")), 3)
	fetch(g, s.Path("/search")).Refused(http.StatusBadRequest, "q must")
}

func TestRecallLetsLateResultsAnswerTheirCalls(t *testing.T) {
	t.Parallel()
	g := startRecall(t)
	s := g.Session("s")
	s.Say(vaultFact)
	bury(s, "a")
	call := tn.Object{"id": "c", "type": "function", "function": tn.Object{"name": "open", "arguments": "{}"}}
	s.Commit("open", tn.User("Open the vault."), tn.Object{"role": "assistant", "tool_calls": []tn.Object{call}}).OK()
	assert.Equal(t, "recall", servedBy(s.Chat(tn.Result("c", "It is open.")).OK()))
	sent := sentTexts(lastTurnCall(g))
	assert.Equal(t, "It is open.", sent[len(sent)-1])
	assert.Contains(t, sentText(lastTurnCall(g)), vaultFact)
	assert.NotContains(t, sentText(lastTurnCall(g)), "No result was recorded")
	assertNoneRejected(t, g)
}

// The model counts otherwise than the host, so the exact working size is another at each step.
func TestRecallFoldsALongTurnRarelyAndItsToolGivesAFoldedResultBack(t *testing.T) {
	t.Parallel()
	const rounds, tokens = 50, 300
	for _, limit := range []string{"--context-window=12000", "--compact-threshold=9000"} {
		g := start(t, tn.Options{Flags: []string{"--engine=recall", "--context-window=1000000", limit}, Model: testmodel.Config{Scale: 1.2}})
		s := offering(g.Session("s"), "read")
		toolLoop(g, s, "Read it all.", rounds, tokens)
		calls, folds := turnCalls(g), 0
		for i, call := range calls[1:] {
			before, now := sentTexts(calls[i]), sentTexts(call)
			if len(now) < len(before) || !slices.Equal(before, now[:len(before)]) {
				folds++
			}
			assert.Contains(t, now, "Read it all.")
			assert.LessOrEqual(t, call.Tokens, 9000+tokens, limit)
		}
		assert.Positive(t, folds, limit)
		assert.LessOrEqual(t, folds, 5, limit)
		assert.Empty(t, summaryCalls(g))

		result := regexp.MustCompile(`→ \[(m\d+)\] "(<c\d+>)`).FindStringSubmatch(sentText(lastTurnCall(g)))
		require.NotNil(t, result)
		scriptTurns(g, testmodel.Response{ToolCalls: []testmodel.ToolCall{{ID: "h", Name: "recall_read", Arguments: `{"handle":"` + result[1] + `"}`}}})
		assert.Equal(t, "recall", servedBy(s.Say("And then?")))
		sent := sentTexts(lastTurnCall(g))
		assert.Contains(t, sent[len(sent)-1], strings.TrimSpace(padded(result[2], tokens)))
		assert.Equal(t, servedPrompts(s), replayed(t, exportOf(s)))
		assertNoneRejected(t, g)
	}
}

func TestRecallFoldsAndSummarisesLittleWhenAnAgentsPromptIsRefused(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Flags: []string{"--engine=recall"}, Model: testmodel.Config{Window: 8000}})
	s := offering(g.Session("s"), "read")
	for i := range 8 {
		toolLoop(g, s, fmt.Sprint("Task ", i), 4, 400)
	}
	assert.NotEmpty(t, g.Model.Rejected())
	assert.Len(t, summaryCalls(g), 1)
	assert.Contains(t, sentTexts(lastTurnCall(g)), "Task 1")
}

func TestRecallKeepsAHostsHistoryUnderTheThreshold(t *testing.T) {
	t.Parallel()
	g := start(t, tn.Options{Flags: []string{"--engine=recall", "--compact-threshold=4000"}})
	s := offering(g.Session("s"), "read")
	toolLoop(g, s, "Read it all.", 6, 1000)
	assembled := s.Post("/assemble", tn.Object{"tokenBudget": 1_000_000, "prompt": "And?", "availableTools": []string{"read"}}).OK()
	assert.LessOrEqual(t, assembled.Get("estimatedTokens").Int(), int64(4000))
	assert.Contains(t, assembled.Get("messages.#.content").String(), "Read it all.")
}
