package e2e

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/test/testmodel"
	tn "github.com/turnpipe/turnpipe/internal/test/testnode"
)

func TestFaultB_BilledTokensAreNotTheContext(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 100_000)
	s := g.Session("a")
	script := make([]testmodel.Response, 10)
	for i := range script {
		if i < len(script)-1 {
			script[i] = callingTools(fmt.Sprint("c", i))
		}
		script[i].Text, script[i].Usage = "Working.", &testmodel.Usage{PromptTokens: 20_000, CompletionTokens: 5}
	}
	scriptTurns(g, script...)
	answerCalls(s, s.Say(padded("go", 19_000)), 10)

	state := s.State()
	assert.EqualValues(t, 20_000, state.Get("context.lastPromptTokens").Int())
	assert.EqualValues(t, 200_000, state.Get("billedTokens.input").Int())
	s.Say("thanks")
	assert.Empty(t, summaryCalls(g))
}

func TestFaultB_TheEstimateStandsInForMissingUsage(t *testing.T) {
	t.Parallel()
	for name, response := range map[string]testmodel.Response{
		"missing": {Text: "Fine.", OmitUsage: true},
		"zero":    {Text: "Fine.", Usage: &testmodel.Usage{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startWindow(t, 2000)
			s := g.Session("a")
			g.Model.SetRespond(func(*testmodel.Call) testmodel.Response { return response })
			for range 8 {
				s.Say(padded("more", 300))
				assert.InEpsilon(t, lastTurnCall(g).Tokens, s.State().Get("context.lastPromptTokens").Int(), 0.1)
			}
			assert.Positive(t, compactionCount(s))
			assertNoneRejected(t, g)
		})
	}
}

func TestFaultB_TheWholeRequestIsCountedAndErrsHigh(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{})
	noise, schema := sha512.Sum512(nil), tn.Object{}
	for i := range 100 {
		schema[fmt.Sprint("field", i)] = tn.Object{"type": "string", "description": "What the customer said."}
	}
	repeated := func(text string) []any { return []any{tn.User(strings.Repeat(text, 40))} }
	for name, c := range map[string]struct {
		messages []any
		tools    any
	}{
		"prose":  {messages: repeated("The quick brown fox jumps over the lazy dog. ")},
		"Han":    {messages: repeated("这部电影的导演是谁，你知道吗？")},
		"kana":   {messages: repeated("きょうはカタカナをべんきょうします。")},
		"Hangul": {messages: repeated("오늘은 날씨가 정말 좋습니다. ")},
		"emoji":  {messages: repeated("👩‍👩‍👧🎉🇳🇿")},
		"JSON":   {messages: repeated(`{"id":"HAT123","seats":[12,7],"ok":true},`)},
		"base64": {messages: repeated(base64.StdEncoding.EncodeToString(noise[:]))},
		"system": {messages: []any{tn.System(padded("Be", 500)), tn.User("hi")}},
		"image":  {messages: []any{picture(1, 1000)}},
		"schema": {repeated("hi "), []tn.Object{{"type": "function", "function": tn.Object{"name": "f", "parameters": tn.Object{"properties": schema}}}}},
	} {
		s := g.Session(name).With("tools", c.tools)
		s.Chat(c.messages...).OK()
		actual, estimate := lastTurnCall(g).Tokens, int(s.List(s.Path("/prompts"))[0].Get("estimatedTokens").Int())
		assert.GreaterOrEqual(t, estimate, actual, name)
		if name != "image" { // models charge very differently for one
			assert.InEpsilon(t, actual, estimate, 0.1, name)
		}
		assert.EqualValues(t, actual, s.State().Get("context.lastPromptTokens").Int(), name)
	}
}

func TestFaultB_ReportedUsageCorrectsTheEstimate(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Window: 4000, Scale: 1.7}, Flags: []string{"--context-window=4000"}})
	s := g.Session("a")
	for range 16 {
		s.Say(padded("more", 250))
	}
	assert.Positive(t, compactionCount(s))
	assertNoneRejected(t, g)
}

// The sizes are a fiftieth of a 400k window and a 272k limit.
func TestFaultB_TheLimitInAnErrorIsUsedFromThenOn(t *testing.T) {
	t.Parallel()
	g := tn.Start(t, tn.Options{Model: testmodel.Config{Window: 5440}, Flags: []string{"--context-window=8000"}})
	for i, key := range []string{"a", "a", "b"} {
		s := g.Session(key)
		s.Commit(fmt.Sprint(i), exchanges("e", 7, 400)...).OK()
		assert.Equal(t, "true", s.Say("hi").Header.Get("X-Context-Compacted"))
		assert.Len(t, g.Model.Rejected(), 1)
	}
}

func TestTheThresholdIsTokensAPercentagePerModelOrOff(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("models: {small: {context-window: 2000, compact-threshold: 50%}}"), 0o600))
	for name, c := range map[string]struct {
		flag, model string
		threshold   int
	}{
		"the default":    {"--compact-threshold=auto", "test", 3000},
		"tokens":         {"--compact-threshold=1500", "test", 1500},
		"a percentage":   {"--compact-threshold=50%", "test", 2000},
		"a listed model": {"--config=" + file, "small", 1000},
		"another model":  {"--config=" + file, "test", 3000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startWindow(t, 4000, c.flag)
			for size, want := range map[int]int{c.threshold - 150: 0, c.threshold + 50: 1} {
				s := g.Session(fmt.Sprint(size)).With("model", c.model)
				s.Commit("k", exchanges("e", 2, size/4)...).OK()
				s.Say("hi")
				assert.Equal(t, want, compactionCount(s), "at %d tokens", size)
				assert.Less(t, lastTurnCall(g).Tokens, c.threshold)
			}
		})
	}
	t.Run("off", func(t *testing.T) {
		t.Parallel()
		g := startWindow(t, 2000, "--compact-threshold=off")
		s := g.Session("a")
		s.Commit("k", exchanges("e", 6, 200)...).OK()
		assert.NotEmpty(t, s.Say("hi").Header.Get("X-Context-Trimmed"))
		assert.Empty(t, summaryCalls(g))
		compactNow(t, s)
		assertNoneRejected(t, g)
	})
}

func TestFaultB_ALowCountDoesNotEnlargeSummaryPrompts(t *testing.T) {
	t.Parallel()
	g := startWindow(t, 4000)
	s := g.Session("a")
	g.Model.SetRespond(func(c *testmodel.Call) testmodel.Response {
		response := testmodel.Default(c)
		response.Usage = &testmodel.Usage{PromptTokens: c.Tokens * 6 / 10}
		return response
	})
	s.Say(padded("go", 2800))
	for i := range 4 {
		s.Commit(fmt.Sprint(i), exchanges("e", 3, 300)...).OK()
	}
	compactNow(t, s)
	assertNoneRejected(t, g)
}
