package backend

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/internal/wire"
)

func accumulate(t *testing.T, chunks []string) openai.ChatCompletion {
	t.Helper()
	var acc openai.ChatCompletionAccumulator
	for _, raw := range chunks {
		var chunk openai.ChatCompletionChunk
		require.NoError(t, json.Unmarshal([]byte(raw), &chunk))
		require.True(t, acc.AddChunk(chunk), raw)
	}
	return acc.ChatCompletion
}

// requireCalls checks the completion's calls, each written as name+arguments,
// and that a client folds the same ones from the relay and from a replay.
func requireCalls(t *testing.T, tr transcript, want ...string) {
	t.Helper()
	stored := tr.message().Get("tool_calls").Array()
	require.Len(t, stored, len(want), "%s", tr.Completion)
	for _, chunks := range [][]string{tr.all(), replayed(t, tr.Completion, false)} {
		folded := accumulate(t, chunks).Choices[0].Message.ToolCalls
		require.Len(t, folded, len(want))
		seen := map[string]bool{"": true}
		for i, call := range folded {
			assert.Equal(t, want[i], stored[i].Get("function.name").Str+stored[i].Get("function.arguments").Str)
			assert.Equal(t, want[i], call.Function.Name+call.Function.Arguments)
			assert.Equal(t, stored[i].Get("id").Str, call.ID)
			assert.Equal(t, "function", call.Type)
			assert.False(t, seen[call.ID], "id %q is empty or repeated", call.ID)
			seen[call.ID] = true
		}
	}
}

func TestToolCallsStaySeparate(t *testing.T) {
	// A delta is "index id name arguments", with - for a field left out.
	two := []string{"f{}", "g{}"}
	for name, tc := range map[string]struct {
		deltas string
		want   []string
	}{
		"in order":              {"0 a f -, 0 - - {}, 1 b g {, 1 - - }", two},
		"interleaved":           {"0 a f {, 1 b g {, 0 - - }, 1 - - }", two},
		"no index":              {"- a f {, - - - }, - b g {, - - - }", two},
		"no index, by id":       {"- a f {, - b g {, - a - }, - b - }", two},
		"all at 0":              {"0 a f {, 0 - - }, 0 b g {, 0 - - }", two},
		"all at 0, by id":       {"0 a f {, 0 b g {, 0 a - }, 0 b - }", two},
		"all at 0, no ids":      {"0 - f {, 0 - - }, 0 - g {}", two},
		"counted from 1":        {"1 a f {}, 2 b g {, 2 - - }", two},
		"negative index":        {"-1 a f {, -1 - - }", two[:1]},
		"one id, two indexes":   {"0 a f {, 1 a g {, 0 a - }, 1 a - }", two},
		"one id, one index":     {"0 a f {}, 0 a g {}", two},
		"one tool twice":        {"- - f {}, - - f -, - - - {}", []string{"f{}", "f{}"}},
		"header repeated":       {`0 a f {"a":"}", 0 a f }, 0 a f -`, []string{`f{"a":"}"}`}},
		"fresh id per piece":    {"0 a f {, 0 b - }", two[:1]},
		"fresh index per piece": {"0 a f {, 1 - - }, 2 b g {}", two},
		"name in pieces":        {"0 a re -, 0 - ad -, 0 - - {}", []string{"read{}"}},
	} {
		t.Run(name, func(t *testing.T) {
			var events []string
			for spec := range strings.SplitSeq(tc.deltas, ", ") {
				call := "{}"
				for i, value := range strings.Fields(spec) {
					if value == "-" {
						continue
					}
					if i > 0 {
						value = quote(value)
					}
					call = setRaw(call, []string{"index", "id", "function.name", "function.arguments"}[i], value)
				}
				events = append(events, tool(call))
			}
			requireCalls(t, mustPlay(t, sse(append(events, stop, wire.DoneMarker)...)), tc.want...)
		})
	}
}

func TestObjectArgumentsAndMissingIDs(t *testing.T) {
	const calls = `{"function":{"name":"f","arguments":{"a": 1}}},{"function":{"name":"f","arguments":{"a": 2}}}`
	for _, body := range []string{
		sse(tool(calls), wire.DoneMarker),
		"{\"id\":\"c\",\n\"choices\":[{\"message\":{\"tool_calls\":[" + calls + "]}}]}",
	} {
		requireCalls(t, mustPlay(t, body), `f{"a":1}`, `f{"a":2}`)
	}
}

func TestChunks(t *testing.T) {
	completion := []byte(`{"id":"c","object":"chat.completion","model":"m","usage":{"prompt_tokens":3},"choices":[
		{"index":0,"message":{"role":"assistant","content":"a\nb","opaque":[1]},"finish_reason":"length"},
		{"index":1,"message":{"role":"assistant","refusal":"no"},"finish_reason":"stop"}]}`)
	chunks := replayed(t, completion, true)
	folded := accumulate(t, chunks)
	assert.Equal(t, "a\nb", folded.Choices[0].Message.Content)
	assert.Equal(t, "length", folded.Choices[0].FinishReason)
	assert.Equal(t, "no", folded.Choices[1].Message.Refusal)
	assert.EqualValues(t, 3, folded.Usage.PromptTokens)
	assert.Contains(t, chunks[0], `"opaque":[1]`)
	assert.Equal(t, chunks[:len(chunks)-1], replayed(t, completion, false))
	assert.Empty(t, replayed(t, []byte("{"), true))
}
