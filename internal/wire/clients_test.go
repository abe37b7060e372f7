package wire_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/turnpipe/turnpipe/engine"
	"github.com/turnpipe/turnpipe/internal/turn"
	"github.com/turnpipe/turnpipe/internal/wire"
	"github.com/turnpipe/turnpipe/internal/wire/anthropic"
	"github.com/turnpipe/turnpipe/internal/wire/responses"
)

// Whatever a client sends is refused by name, or gives every backend valid JSON.
func FuzzClientRequests(f *testing.F) {
	f.Add(`{"model":"m","system":"s","thinking":{"type":"enabled"},"cache_control":{},"tools":[{"name":"f","input_schema":{}}],"messages":[` +
		`{"role":"user","content":[{"type":"document","source":{"type":"content","content":"x"}}]},{"role":"system","content":[]},` +
		`{"role":"assistant","content":[{"type":"thinking"},{"type":"tool_use","id":"a","name":"f","input":{}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":null},{"type":"text","text":"","cache_control":7}]}]}`)
	f.Add(`{"model":"m","tools":[{"type":"namespace","name":"n","tools":[{"type":"custom","name":"f"}]}],"input":[{"role":"developer","content":[]},` +
		`{"role":"user","content":[{"type":"input_image"}]},{"type":"reasoning"},{"id":"x"},{"type":"custom_tool_call","call_id":"a","name":"f"},` +
		`{"type":"custom_tool_call_output","call_id":"a","output":[{"type":"x"}]},{"type":"additional_tools","role":"developer"},{"type":"y"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		body, err := engine.ParseJSON([]byte(text))
		if err != nil {
			return
		}
		for _, api := range []wire.API{anthropic.API, responses.API} {
			req, problem := api.Parse(body, 99)
			if problem != nil {
				require.NotEmpty(t, problem.Param)
				continue
			}
			for _, name := range []string{"openai/1", "anthropic/2", "responses/2", "mistral/1", "text/1"} {
				sent, _, err := turn.Translate(req, turn.Limits{Window: 1000, Target: turn.Target{Renderer: name}})
				require.True(t, err != nil || json.Valid(sent), "%s: %s", name, sent)
			}
		}
	})
}

func TestASequenceEndsEachCallBeforeTheNextAndLosesNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var sequence wire.Sequence
		var written []wire.Delta
		var want, left []string
		var text strings.Builder
		for step := 0; step < 30 || strings.Join(left, "") != ""; step++ {
			d := wire.Delta{Kind: wire.DeltaArguments, Call: random.IntN(len(left) + 1)}
			switch {
			case d.Call < len(left) && left[d.Call] != "":
				size := 1 + random.IntN(len(left[d.Call]))
				d.Text, left[d.Call] = left[d.Call][:size], left[d.Call][size:]
			case d.Call == len(left) && len(left) < 4:
				arguments := []string{"", "{}", `{"a":["}",{}]}`, `{"cut":`}[random.IntN(4)]
				d.Kind, want, left = wire.DeltaCall, append(want, arguments), append(left, arguments)
			default:
				d = wire.Delta{Kind: wire.DeltaText, Text: string(rune('a' + step%26))}
				text.WriteString(d.Text)
			}
			written = append(written, sequence.Add(d)...)
		}
		var got []string
		gotText, open := "", -1
		for _, d := range append(written, sequence.Flush()...) {
			switch d.Kind {
			case wire.DeltaCall:
				got, open = append(got, ""), d.Call
			case wire.DeltaArguments:
				require.Equal(t, open, d.Call, "seed %d", seed)
				got[open] += d.Text
			default:
				gotText, open = gotText+d.Text, -1
			}
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.Equal(t, text.String(), gotText, "seed %d", seed)
	}
}
