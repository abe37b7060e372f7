package whatif_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/backend"
	"github.com/turnpipe/turnpipe/internal/bus"
	"github.com/turnpipe/turnpipe/internal/replay/whatif"
	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/legacy"
)

func words(word string, n int) string { return word + strings.Repeat(" "+word, n-1) }

// respond calls a tool when it is told to look, and fails when it is told to.
func respond(c *testmodel.Call) testmodel.Response {
	switch {
	case c.Summary:
	case strings.HasPrefix(c.LastText(), "look"):
		return testmodel.Response{ToolCalls: []testmodel.ToolCall{{Name: "read"}}}
	case c.LastText() == "fail":
		return testmodel.Response{Status: http.StatusInternalServerError}
	}
	return testmodel.Default(c)
}

func start(t *testing.T, window int, o tn.Options) (*tn.Gateway, tn.Session) {
	o.Model.Respond, o.Flags = respond, append(o.Flags, fmt.Sprint("--context-window=", window))
	g := tn.Start(t, o)
	return g, g.Session("s").With("tools", []tn.Object{{"type": "function", "function": tn.Object{"name": "read", "parameters": tn.Object{"type": "object"}}}})
}

// converse has turns of about 450 tokens, each a tool loop.
func converse(s tn.Session, turns int) {
	for i := range turns {
		call := s.Chat(tn.System("Be brief."), tn.User(fmt.Sprint("look at page ", i))).OK().Get("choices.0.message.tool_calls.0.id").Str
		s.Chat(tn.System("Be brief."), tn.Result(call, words("page", 400))).OK()
	}
}

func export(s tn.Session) []byte {
	return []byte(s.Do(http.MethodGet, s.Path("/export"), nil).OK().Body)
}

type outcome struct {
	whatif.Totals
	rows []whatif.Row
	text string
}

func try(t *testing.T, log []byte, until string, e engine.Engine, window int, model *backend.Client) (outcome, error) {
	return tryWith(t, log, until, whatif.Options{Engine: bus.Direct(e), Window: window, Model: model})
}

func tryWith(t *testing.T, log []byte, until string, options whatif.Options) (o outcome, err error) {
	recording, err := whatif.Load(bytes.NewReader(log), until)
	require.NoError(t, err)
	o.Totals, err = recording.Rerun(t.Context(), options, func(row whatif.Row) error {
		o.rows, o.text = append(o.rows, row), o.text+row.String()
		return nil
	})
	return o, err
}

func rerun(t *testing.T, log []byte, e engine.Engine, window int) outcome {
	t.Helper()
	o, err := try(t, log, "", e, window, nil)
	require.NoError(t, err)
	return o
}

// requireSame compares the rerun's hashes with the log's, apart from what the rows say.
func requireSame(t *testing.T, s tn.Session, o outcome) {
	t.Helper()
	hashes := map[string]string{}
	for _, e := range s.Events("prompt.planned") {
		hashes[e.Get("id").Str] = e.Get("data.hash").Str
	}
	require.Greater(t, o.Steps, o.Unrecorded)
	for _, row := range o.rows {
		if row.Prompt != "" {
			require.Equal(t, hashes[row.Prompt], row.Hash, o.text)
			require.Empty(t, row.Differences)
			require.Equal(t, row.Recorded.Tokens, row.Rerun.Tokens)
		}
	}
	require.Zero(t, o.Placeholders, o.text)
}

// eventful does all that a client can do to a session.
func eventful(s tn.Session) {
	s.Chat(tn.User("earlier"), tn.Assistant("history"), tn.User("hello")).OK()
	converse(s, 2)
	s.Do(http.MethodPut, s.Path("/pins/"+s.List(s.Path("/messages"))[2].Get("id").Str), nil).OK()
	converse(s, 6)
	s.Chat(tn.User("fail"))
	s.Say("look, and walk away")
	s.Say("never mind")
	s.Commit("host", tn.User("from a host"), tn.Assistant("noted")).OK()
	s.Chat(tn.User("from a host"), tn.Assistant("noted"), tn.User("one way")).OK()
	s.Chat(tn.User("from a host"), tn.Assistant("noted"), tn.User("fail"))
	s.Chat(tn.User("from a host"), tn.Assistant("noted"), tn.User("another way")).OK()
	s.Say("/compact the pages")
	converse(s, 2)
	s.Post("/compact", tn.Object{}).OK()
	s.Say("what is left?")
	s.Post("/uncompact", tn.Object{}).OK()
	s.Chat(tn.Result(s.Say("look at a book").Get("choices.0.message.tool_calls.0.id").Str, words("book", 5000))).OK()
	s.Say("/new")
	converse(s, 1)
}

func TestTheSameEngineAndWindowGiveTheSamePrompts(t *testing.T) {
	t.Parallel()
	for name, newEngine := range map[string]func() engine.Engine{
		"legacy": func() engine.Engine { return legacy.Engine{} },
		"busy":   func() engine.Engine { return &busy{} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := tn.Options{Model: testmodel.Config{Scale: 1.2}, Flags: []string{"--engine=" + name}}
			if name != "legacy" {
				o.Engines = []engine.Engine{newEngine()}
			}
			_, s := start(t, 3000, o)
			eventful(s)
			require.GreaterOrEqual(t, len(s.Events("compaction.recorded")), 2)
			require.Equal(t, name == "busy", len(s.Events("transcript.rewritten")) > 0)
			for _, window := range []int{0, 3000} {
				requireSame(t, s, rerun(t, export(s), newEngine(), window))
			}
			// Each run's rewrites and summaries are its own, and branches and pins still find their entries.
			for _, other := range []engine.Engine{legacy.Engine{}, &busy{}} {
				assert.Positive(t, rerun(t, export(s), other, 2000).Different)
			}
		})
	}
}

func TestARecordedOverflowIsMetAgain(t *testing.T) {
	t.Parallel()
	g, s := start(t, 8000, tn.Options{Model: testmodel.Config{Window: 2500}})
	converse(s, 10)
	require.NotEmpty(t, g.Model.Rejected())
	for _, window := range []int{0, 8000} {
		o := rerun(t, export(s), legacy.Engine{}, window)
		requireSame(t, s, o)
		assert.Contains(t, o.text, "as it refused one of")
	}
	assert.NotContains(t, rerun(t, export(s), legacy.Engine{}, 100_000).text, "compacted")
}

func TestACompactionThatTheEngineQueuedIsNotAUsers(t *testing.T) {
	t.Parallel()
	g, s := start(t, 3000, tn.Options{Engines: []engine.Engine{&busy{queues: true}}, Flags: []string{"--engine=busy"}})
	s.Say(words("long", 1500))
	g.Eventually("it has compacted", func() bool { return len(s.Events("lease.released")) == 1 })
	s.Say("and then?")
	requireSame(t, s, rerun(t, export(s), &busy{queues: true}, 0))
	assert.NotContains(t, rerun(t, export(s), legacy.Engine{}, 0).text, "compacted")
}

func TestASmallerWindow(t *testing.T) {
	t.Parallel()
	g, s := start(t, 100_000, tn.Options{})
	converse(s, 8)
	log, first := export(s), s.List(s.Path("/messages"))[0].Get("id").Str

	o := rerun(t, log, legacy.Engine{}, 3000)
	i := slices.IndexFunc(o.rows, func(r whatif.Row) bool { return len(r.Differences) > 0 })
	require.Positive(t, i)
	row := o.rows[i]
	require.Len(t, row.Differences, 2)
	missing, extra := row.Differences[0], row.Differences[1]
	assert.Equal(t, []any{whatif.Missing, first, "look at page 0"}, []any{missing.Kind, missing.Entry, missing.Recorded})
	assert.Greater(t, missing.Count, 8)
	assert.Equal(t, []any{whatif.Extra, engine.RoleCompactionSummary}, []any{extra.Kind, extra.Role})
	assert.Contains(t, extra.Rerun, "Placeholder")
	assert.Equal(t, row.Rerun.Tokens-row.Recorded.Tokens, missing.Tokens+extra.Tokens)
	assert.Contains(t, row.String(), "no recorded summary fits")
	// The recorded prompt extends the one before. Of the rerun's, only the tools and the system prompt do.
	plan := s.Events("prompt.planned")[i].Get("data.tokens")
	assert.Equal(t, o.rows[i-1].Recorded.Tokens, row.Recorded.Reusable)
	assert.EqualValues(t, plan.Get("system").Int()+plan.Get("tools").Int(), row.Rerun.Reusable)
	assert.Equal(t, o.text, rerun(t, log, legacy.Engine{}, 3000).text, "a rerun repeats exactly")

	model, err := backend.New(backend.Config{BaseURL: g.Model.URL})
	require.NoError(t, err)
	defer model.Close()
	before := len(g.Model.Calls())
	asked, err := try(t, log, "", legacy.Engine{}, 3000, model)
	require.NoError(t, err)
	assert.Zero(t, asked.Placeholders)
	assert.Len(t, g.Model.Calls(), before+asked.ModelCalls)
	assert.Contains(t, asked.text, `compactionSummary "Summary of`)

	stopped, err := try(t, log, o.rows[2].Prompt, legacy.Engine{}, 3000, nil)
	require.NoError(t, err)
	assert.Equal(t, o.rows[:3], stopped.rows)
}

func TestARecordedSummaryOfTheSameEntriesIsUsed(t *testing.T) {
	t.Parallel()
	_, s := start(t, 100_000, tn.Options{Flags: []string{"--summary-guidance=Keep page numbers."}})
	converse(s, 3)
	s.Say("/compact")
	s.Say("and then?")
	o := rerun(t, export(s), legacy.Engine{}, 0)
	requireSame(t, s, o)
	assert.NotContains(t, o.text, "a recorded summary", "the log has the guidance, so the very request is made again")

	o, err := tryWith(t, export(s), "", whatif.Options{Engine: bus.Direct(legacy.Engine{}), Adjust: func(l *turn.Limits) { l.Summary.Guidance = "" }})
	require.NoError(t, err)
	requireSame(t, s, o)
	assert.Contains(t, o.text, "a recorded summary of the same entries is used")
}

func TestALogWithEveryKindOfProviderFailureRerunsTheSame(t *testing.T) {
	t.Parallel()
	refusal := func(status int, text string) testmodel.Response {
		return testmodel.Response{Status: status, Body: fmt.Sprintf(`{"error":{"message":%q}}`, text)}
	}
	g, s := start(t, 20_000, tn.Options{Flags: []string{"--keep-recent-tokens=600", "--reserve-tokens=900"}})
	s = s.With("max_tokens", 4000)
	picture := tn.Object{"role": "user", "content": []tn.Object{{"type": "image_url", "image_url": tn.Object{"url": "https://example.com/a.png"}}}}
	signed := testmodel.Response{Message: []byte(`{"role":"assistant","content":"ok","thinking_blocks":[{"type":"thinking","thinking":"hm","signature":"s"}]}`)}
	limited := refusal(429, "Rate limit reached. Try again in 10ms")
	for i, script := range [][]testmodel.Response{
		{signed},
		{limited, limited},
		{refusal(529, "Overloaded")},
		{refusal(429, "Your quota is gone")},
		{refusal(401, "Incorrect API key")},
		{{Text: "half of it", Cut: true}},
		{refusal(400, "Invalid `signature` in `thinking` block")},
		{refusal(400, "Could not process image")},
		{refusal(400, "max_tokens: 4000 > 3000, the most this model writes")},
		{refusal(413, "Tokens per minute: limit 6000, requested 7000")},
		{refusal(413, "Request Entity Too Large")},
		{refusal(400, "This model's maximum context length is 3000 tokens. However, your messages resulted in 3500 tokens."), limited},
	} {
		converse(s, 1)
		var next atomic.Int32
		g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
			if at := int(next.Add(1)) - 1; at < len(script) {
				return script[at]
			}
			return respond(c)
		})
		s.Chat(picture, tn.User(fmt.Sprint("question ", i)))
	}
	converse(s, 2)
	met := map[string]bool{}
	for _, e := range s.Events("model.failed") {
		met[cmp.Or(e.Get("data.cause").Str, e.Get("data.kind").Str)] = true
	}
	assert.ElementsMatch(t, strings.Fields("rate_limit overloaded quota refused cut signature image output_cap request_ceiling too_large overflow"),
		slices.Collect(maps.Keys(met)))
	o := rerun(t, export(s), legacy.Engine{}, 0)
	requireSame(t, s, o)
	assert.Zero(t, o.Different+o.Refused, o.text)
}

func TestAForkBeginsWithItsInheritance(t *testing.T) {
	t.Parallel()
	g, parent := start(t, 3000, tn.Options{})
	converse(parent, 7)
	parent.Post("/fork", tn.Object{"sessionKey": "child"}).OK()
	child := g.Session("child")
	converse(child, 4)
	requireSame(t, child, rerun(t, export(child), legacy.Engine{}, 0))
}

func TestTurnsWithNoRecordedPromptAreRerunToo(t *testing.T) {
	t.Parallel()
	_, s := start(t, 3000, tn.Options{})
	for i := range 6 {
		s.Commit(fmt.Sprint(i), tn.User("look"), tn.Calls(fmt.Sprint("c", i)), tn.Result(fmt.Sprint("c", i), words("page", 600)), tn.Assistant("seen")).OK()
	}
	roomy := rerun(t, export(s), legacy.Engine{}, 0)
	assert.Equal(t, []int{12, 12, 0}, []int{roomy.Steps, roomy.Unrecorded, roomy.Different})
	assert.Equal(t, roomy.Recorded, roomy.Rerun)
	assert.Contains(t, roomy.text, "turn 6 step 2: the same (no prompt was recorded)")
	assert.Contains(t, rerun(t, export(s), legacy.Engine{}, 3000).text, "compacted from")

	s.Say("and then?")
	requireSame(t, s, rerun(t, export(s), legacy.Engine{}, 0))
}

func TestAnImportKeepsItsCompactions(t *testing.T) {
	t.Parallel()
	_, s := start(t, 3000, tn.Options{})
	s.Do(http.MethodPost, s.Path("/import"), `{"type":"session","version":3,"id":"x"}
{"type":"message","id":"a","parentId":null,"message":{"role":"user","content":"old"}}
{"type":"message","id":"b","parentId":"a","message":{"role":"assistant","content":[{"type":"text","text":"older"}]}}
{"type":"message","id":"c","parentId":"b","message":{"role":"user","content":"new"}}
{"type":"message","id":"d","parentId":"c","message":{"role":"assistant","content":[{"type":"text","text":"newer"}]}}
{"type":"compaction","id":"e","parentId":"d","summary":"Old things.","firstKeptEntryId":"c"}
`).OK()
	s.Say("and then?")
	require.Len(t, s.Events("compaction.recorded"), 1)
	o := rerun(t, export(s), legacy.Engine{}, 0)
	requireSame(t, s, o)
	assert.Equal(t, []int{3, 2, 0}, []int{o.Steps, o.Unrecorded, o.Different})
}

func TestAClientThatChangesItsHistoryIsRerunTheSame(t *testing.T) {
	t.Parallel()
	_, s := start(t, 4000, tn.Options{Model: testmodel.Config{AnyOrder: true}})
	var history []any
	say := func(messages ...any) {
		history = append(history, messages...)
		reply := s.Chat(history...).OK().Text()
		history = append(history, tn.Object{"role": "assistant", "content": reply, "refusal": nil})
	}
	for i := range 24 {
		say(tn.System(fmt.Sprint("Rule ", i)), tn.User(words(fmt.Sprint("w", i), 300)+" A reminder."))
		history[len(history)-2] = tn.User(words(fmt.Sprint("w", i), 300))
		if i%10 == 9 {
			s.Chat(tn.System("Give titles."), tn.User("Title")).OK()
			history = append([]any{tn.User(fmt.Sprint("Summary ", i))}, history[len(history)-5:]...)
		}
	}
	s.Chat(append(history, tn.User("Count."), tn.Assistant("One,"))...).OK()
	require.Contains(t, fmt.Sprint(s.Events("compaction.recorded")), `"engine":"legacy"`)
	requireSame(t, s, rerun(t, export(s), legacy.Engine{}, 0))
}

// idler searches memory and then waits in its background maintenance, if it is given something to call.
type idler struct {
	busy
	hang func()
}

func (*idler) Info() engine.Info {
	return engine.Info{ID: "idler", Name: "Idler", TranscriptSemantics: engine.DurableTurns(), TurnMaintenanceMode: engine.Background}
}

func (i *idler) Maintain(ctx context.Context, p engine.MaintainParams) (engine.MaintainResult, error) {
	_, err := p.Runtime.SearchMemory(ctx, engine.MemoryQuery{Query: "q"})
	if i.hang != nil {
		i.hang()
		<-ctx.Done()
	}
	return engine.MaintainResult{}, err
}

func TestBackgroundWorkComesBeforeTheNextPromptAndEndsWithTheRerun(t *testing.T) {
	t.Parallel()
	_, s := start(t, 3000, tn.Options{})
	s.Say("hello")
	assert.Contains(t, rerun(t, export(s), &idler{}, 0).rows[0].Notes, "the engine searched memory, which is empty in a rerun")

	recording, err := whatif.Load(bytes.NewReader(export(s)), "")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	totals, err := recording.Rerun(ctx, whatif.Options{Engine: bus.Direct(&idler{hang: cancel})}, func(whatif.Row) error { return nil })
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, totals.Steps)
}
