package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// quiz has one question about its first message, and one about that and its last.
func quiz() string {
	var messages strings.Builder
	messages.WriteString(`{"role":"system","content":"Be brief."},{"id":"fact","role":"user","content":"My bicycle is turquoise."}`)
	for i := range 60 {
		fmt.Fprintf(&messages, `,{"role":"assistant","content":"Reply %d is about nothing."},{"role":"user","content":"Go on, %d."}`, i, i)
	}
	return `{"messages":[` + messages.String() + `],"questions":[{"question":"What colour is my bicycle?","evidence":["fact"],"category":"old"},` +
		`{"question":"And the bicycle, lately?","evidence":["fact",121]},{"question":"Anything?","evidence":[]}]}`
}

func TestEvalScoresEnginesThroughTheGateway(t *testing.T) {
	t.Parallel()
	const figures = "[engine,scores.0.questions,scores.0.unscored,scores.0.recall,scores.0.byCategory.old]"
	stdout, stderr, code := run(t, "\uFEFF"+quiz()+"\r\n"+quiz(), "eval", "-", "--budget=300", "--json")
	require.Zero(t, code, stderr)
	assert.Equal(t, `["recall",4,2,1,1]`, gjson.Get(stdout, figures).Raw)
	assert.LessOrEqual(t, gjson.Get(stdout, "scores.0.maxTokens").Int(), int64(300))

	p := startServe(t)
	stdout, stderr, code = run(t, quiz(), "eval", "-", "--budget=300,9000", "--json", "--server", p.URL)
	require.Zero(t, code, stderr)
	assert.Equal(t, `["legacy",2,1,0.25,0]`, gjson.Get(stdout, figures).Raw)
	assert.Greater(t, gjson.Get(stdout, "scores.1.cacheablePrefix").Float(), 0.9)
	assert.Less(t, gjson.Get(stdout, "scores.0.cacheablePrefix").Float(), 0.5)
	assert.Empty(t, p.List("/api/v1/sessions"))
}

func TestEvalExplainsBadInput(t *testing.T) {
	t.Parallel()
	for want, input := range map[string]string{
		`question 1: its evidence "fact" is no`: strings.Replace(quiz(), `"id":"fact",`, "", 1),
		"message 1: content must be":            strings.Replace(quiz(), `"My bicycle is turquoise."`, "7", 1),
		"conversation 2 cannot be read":         quiz() + "{",
		`no engine "nothing" is built in`:       quiz(),
	} {
		_, stderr, code := run(t, input, "eval", "-", "--engine=nothing")
		assert.Contains(t, stderr, want)
		assert.Equal(t, 1, code)
	}
}

func TestRealDataLoCoMo(t *testing.T) {
	dir := os.Getenv("TURNPIPE_DATA")
	if dir == "" {
		t.Skip("set TURNPIPE_DATA to the folder of public data")
	}
	stdout, stderr, code := run(t, "", "eval", filepath.Join(dir, "locomo", "locomo5.json"), "--json")
	require.Zero(t, code, stderr)
	for i, least := range []float64{0.905, 0.943} {
		score := gjson.Get(stdout, fmt.Sprint("scores.", i))
		assert.GreaterOrEqual(t, score.Get("recall").Float(), least)
		assert.LessOrEqual(t, score.Get("maxTokens").Int(), score.Get("budget").Int())
		t.Log(score.Get("@ugly").Raw)
	}
}

func TestEvalRefusesACommandThatIsNotThere(t *testing.T) {
	t.Parallel()
	_, stderr, code := run(t, quiz(), "eval", "-", "--engine=mine", "--", filepath.Join(t.TempDir(), "mine"))
	assert.Contains(t, stderr, "the engine's command cannot be run")
	assert.Equal(t, 1, code)
}

func TestEvalFindsEvidenceInAToolCall(t *testing.T) {
	t.Parallel()
	input := strings.Replace(quiz(), `{"id":"fact","role":"user","content":"My bicycle is turquoise."}`, `{"role":"user","content":"Paint it."},
		{"id":"fact","role":"assistant","tool_calls":[{"id":"c","type":"function","function":{"name":"paint","arguments":"{\"bicycle\": \"<red>\"}"}}]},
		{"role":"tool","tool_call_id":"c","content":"Done."}`, 1)
	stdout, stderr, code := run(t, input, "eval", "-", "--budget=9000,300", "--json")
	require.Zero(t, code, stderr)
	assert.Equal(t, `[[300,9000],[1,1]]`, gjson.Get(stdout, "[scores.#.budget,scores.#.byCategory.old]").Raw)
}
